#!/bin/sh
# Runs a program that was built for sm_90a, or says why it cannot.
if nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | grep -qx '9\.0'; then
  exec "$@"
fi
echo "SKIPPED: it compiled, but there is no Hopper GPU to run it"
