# A sweep as a KubeRay job (KubeRay 1.6 or later), with no shared disk and no worker until it needs
# one. Name your copy of the Dockerfile's image and your bucket below. The secret
# `shortcutbench-store` holds the AWS_ variables for that bucket.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: shortcutbench
spec:
  entrypoint: >-
    bench sweep /app/sweeps/cpt_c_grid.yaml --out s3://my-bucket/cpt_c_grid --allow-diverged
  # A new attempt carries on from the records and checkpoints of the last. A diverged trial would
  # only diverge again, so --allow-diverged keeps it from causing one.
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
        object-store-memory: "2000000000"
      template:
        spec:
          securityContext: {runAsNonRoot: true, fsGroup: 1000}
          containers:
            - name: ray-head
              image: shortcutbench:0.1.0
              env:
                - {name: BENCH_CACHE, value: "s3://my-bucket/cache"}
              envFrom:
                - secretRef: {name: shortcutbench-store}
              resources:
                limits: {cpu: "2", memory: 16Gi}
              volumeMounts:
                # The image keeps its downloads here.
                - {name: scratch, mountPath: /shared}
          volumes:
            - {name: scratch, emptyDir: {}}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams:
          # Ray would set aside 30% of the pod's memory, and trials pass their data through files.
          object-store-memory: "2000000000"
        template:
          spec:
            securityContext: {runAsNonRoot: true, fsGroup: 1000}
            terminationGracePeriodSeconds: 30
            containers:
              - name: ray-worker
                image: shortcutbench:0.1.0
                env:
                  - {name: BENCH_LOCAL_CACHE, value: /local-cache}
                envFrom:
                  - secretRef: {name: shortcutbench-store}
                resources:
                  # A checkpoint passes through memory. That of all of Llama-3.2-1B has 23 GiB.
                  limits: {cpu: "8", memory: 48Gi, nvidia.com/gpu: "1"}
                  # CelebA's decoded images have 37 GiB, and take twice that while they arrive.
                  requests: {ephemeral-storage: 100Gi}
                volumeMounts:
                  - {name: local-cache, mountPath: /local-cache}
            volumes:
              - {name: local-cache, emptyDir: {}}
