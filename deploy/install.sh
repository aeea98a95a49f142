#!/bin/sh
# Installs the checkout in the working directory, at the locked versions, with the current `python`.
# To get another build of the same torch, give the address of that build's package index.
# Further arguments tell pip what to install, in place of '.[cluster]'.
set -eu

index=${1:-}
if [ $# -gt 1 ]; then shift; else set -- '.[cluster]'; fi

constraints=requirements.lock
if [ -n "$index" ]; then
  constraints=$(mktemp)
  trap 'rm -f "$constraints"' EXIT
  # The lock pins CUDA 13's libraries, and another build needs its own.
  grep -vE '^(cuda-|nvidia-|triton==)' requirements.lock >"$constraints"
  # Without the other pins, which that index need not have. The next step applies them.
  python -m pip install --index-url "$index" \
    "$(grep '^torch==' requirements.lock)" "$(grep '^torchvision==' requirements.lock)"
fi
python -m pip install --constraint "$constraints" "$@"
