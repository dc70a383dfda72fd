#!/bin/sh
# Prints the first folder that holds the headers of CUDA 12 or later. Usage: find-cuda.sh BUILD_DIR
nvcc=$(command -v nvcc) && beside_nvcc=$(dirname "$(dirname "$(readlink -f "$nvcc")")")
for root in "$1/cuda" "${CUDA_HOME:-}" "${CUDA_PATH:-}" "${beside_nvcc:-}" /usr/local/cuda /opt/cuda /usr; do
    if [ -n "$root" ] && [ -f "$root/include/cudaTypedefs.h" ] && [ -f "$root/include/nvrtc.h" ] &&
        grep -qsE '^#define CUDA_VERSION +(1[2-9]|[2-9][0-9])[0-9]{3}' "$root/include/cuda.h"; then
        echo "$root"
        exit 0
    fi
done
exit 1
