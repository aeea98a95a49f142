# A Ray head, a worker, an S3 server, and MLflow on PostgreSQL. See docs/clusters.md.
name: shortcutbench

# Only the head builds the image, since builds of one tag can collide. No registry has it.
x-image: &image
  image: shortcutbench
  pull_policy: never

x-s3-key: &s3-key
  AWS_ACCESS_KEY_ID: shortcutbench
  AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?set S3_PASSWORD to a long random string}

x-ray-node: &ray-node
  <<: *image
  init: true
  shm_size: 2gb
  stop_grace_period: 30s
  volumes: ["shared:/shared"]
  environment:
    <<: *s3-key
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_EC2_METADATA_DISABLED: "true"
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set RAY_AUTH_TOKEN to a long random string}
    MLFLOW_TRACKING_URI: http://mlflow:5000

services:
  head:
    <<: *ray-node
    build:
      context: ..
      args:
        TORCH_INDEX: ${TORCH_INDEX:-}
    pull_policy: build
    command: [ray-node, --head, --port=6379, --num-cpus=0, --dashboard-host=0.0.0.0]
    ports: ["127.0.0.1:8265:8265"]
    healthcheck:
      test: [CMD, ray, health-check, --address=127.0.0.1:6379]
      interval: 10s
      retries: 12

  # It trains on the CPU, unless compose.gpu.yaml is added.
  worker:
    <<: *ray-node
    command: [ray-node, --address=head:6379]
    restart: on-failure
    depends_on:
      head: {condition: service_healthy}

  s3:
    image: chrislusf/seaweedfs:4.18
    command: [server, -s3, -dir=/data, -master.telemetry=false, -master.volumeSizeLimitMB=1024, -volume.max=0]
    environment: *s3-key
    volumes: ["s3:/data"]
    healthcheck:
      # It is ready once it has the bucket `runs`.
      test: [CMD-SHELL, "printf 's3.bucket.create -name runs\\n' | weed shell; echo s3.bucket.list | weed shell | grep -w runs"]
      interval: 10s
      retries: 12

  mlflow:
    <<: *image
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --workers=1
      - --allowed-hosts=mlflow:5000,localhost:5050,127.0.0.1:5050
      - --backend-store-uri=postgresql+psycopg://mlflow@postgres/mlflow
      - --artifacts-destination=/shared/mlartifacts
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    # MLflow has no login, so only this machine may reach it. macOS keeps port 5000 for AirPlay.
    ports: ["127.0.0.1:5050:5000"]
    volumes: ["shared:/shared"]
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
      retries: 12

volumes:
  s3:
  shared:
  postgres:
