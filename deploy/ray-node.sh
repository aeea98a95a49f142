#!/bin/sh
# Runs one Ray node in the foreground. The arguments are those of `ray start`.
set -eu

# Ray's head asks the clouds' metadata addresses where it runs, unless this file exists.
[ -e "$HOME/ray_bootstrap_config.yaml" ] || echo '{}' >"$HOME/ray_bootstrap_config.yaml"
# After an opt-out it still sends one report that says so. This keeps that on the machine.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
export RAY_AUTH_MODE=token

# A TPU that Ray finds is looked up at a metadata address too.
exec ray start --block --disable-usage-stats --resources '{"TPU": 0}' "$@"
