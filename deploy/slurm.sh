#!/bin/bash
# Runs a sweep on a Ray cluster made of the job's nodes. From a checkout on a shared file system:
#   sbatch deploy/slurm.sh sweeps/cpt_c_grid.yaml
# A pre-empted job is queued again, and carries on from its records and checkpoints.
#SBATCH --job-name=shortcutbench
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=1
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --signal=B:TERM@60
set -euo pipefail

export PATH="$PWD/.venv/bin:$PATH"
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
head="${nodes[0]}:6379"

start_node() {
  srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --nodelist="$1" \
    deploy/ray-node.sh --num-cpus="$SLURM_CPUS_PER_TASK" "${@:2}" &
}

wait_for_nodes() {
  local active
  for _ in {1..60}; do
    active=$(timeout 20 ray status --address="$head" 2>/dev/null | grep -c '^ 1 node_') || true
    [ "${active:-0}" -ge "$1" ] && return
    sleep 5
  done
  echo "only ${active:-0} of $1 Ray nodes came up" >&2
  return 1
}

start_node "${nodes[0]}" --head --port=6379 --include-dashboard=false
wait_for_nodes 1
for node in "${nodes[@]:1}"; do
  start_node "$node" --address="$head"
done
wait_for_nodes "${#nodes[@]}"

# Slurm runs this script on the first node. With exec, its SIGTERM reaches the sweep.
exec bench sweep "$@" --address="$head"
