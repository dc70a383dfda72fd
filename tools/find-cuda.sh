#!/bin/sh
# Prints the first folder that holds CUDA's headers. Usage: find-cuda.sh BUILD_DIR
nvcc=$(command -v nvcc) && beside_nvcc=$(dirname "$(dirname "$(readlink -f "$nvcc")")")
for root in "$1/cuda" "${CUDA_HOME:-}" "${CUDA_PATH:-}" "${beside_nvcc:-}" /usr/local/cuda /opt/cuda /usr; do
    if [ -n "$root" ] && [ -f "$root/include/cuda.h" ] && [ -f "$root/include/nvrtc.h" ]; then
        echo "$root"
        exit 0
    fi
done
exit 1
