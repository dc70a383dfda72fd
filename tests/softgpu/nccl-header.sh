#!/bin/sh
# Our declarations of NCCL agree with NVIDIA's nccl.h. Usage: nccl-header.sh SOURCE_DIR TOOLKIT_DIR
set -eu
source=$1 toolkit=$2
if ! header=$(cd "$source" && tools/find-nccl.sh "$toolkit")/include/nccl.h; then
    echo "SKIP: no nccl.h to compare softgpu's NCCL with"
    exit 77
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# All that it needs of the runtime's headers, which the build may not have.
echo 'typedef struct CUstream_st *cudaStream_t;' >"$scratch/cuda_runtime.h"
touch "$scratch/cuda_fp16.h" "$scratch/cuda_bf16.h"

constants() {
    cc -I "$scratch" -I "$source" -isystem "$toolkit/include" "$@" \
        "$source/tests/softgpu/nccl_constants.c" -o "$scratch/constants"
    "$scratch/constants"
}
constants >"$scratch/ours"
constants -include stddef.h -include "$header" >"$scratch/theirs"
diff "$scratch/ours" "$scratch/theirs"
echo "$(wc -l <"$scratch/ours") constants and every function agree with $header"
