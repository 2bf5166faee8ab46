#!/bin/sh
# Compiles the device code of one source for an AMD GPU, with no ROCm. Where the GPU has MFMA, the code must use it.
#
#   compile_for_amd.sh gfx906|gfx90a|gfx942 SOURCE [OPTION...]
set -eu
gpu=$1 source=$2
shift 2
if ! command -v clang++-19 >/dev/null; then
  echo "SKIPPED: there is no clang++-19"
  exit 0
fi

assembly=$(clang++-19 -std=c++20 -O2 -Wall -Wextra -x hip -nogpuinc -nogpulib --offload-arch="$gpu" --cuda-device-only \
  -I "$(dirname "$0")/../include" "$@" -S "$source" -o -)
if ! printf '%s\n' "$assembly" | grep -q '\.amdhsa_kernel'; then
  echo "$source has no kernel" >&2
  exit 1
fi
if [ "$gpu" != gfx906 ]; then
  printf '%s\n' "$assembly" | grep -o 'v_mfma_[a-z0-9_]*' | sort | uniq -c | grep . || {
    echo "$source has no MFMA instruction for $gpu" >&2
    exit 1
  }
fi
