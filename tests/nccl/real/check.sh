#!/bin/sh
# The wrappers against NVIDIA's NCCL: its header, its symbols, and the calls that need no GPU.
# Usage, from the top folder: check.sh BUILD_FOLDER TOOLKIT
set -eu
build=$1 toolkit=$2 here=${0%/*}
# shellcheck source=tests/preload/common.sh
. tests/preload/common.sh

nccl=$(tools/find-nccl.sh "$toolkit") || skip "there is no NCCL 2.28 or later; tools/fetch/nccl.sh gets it"
library=$(realpath "$nccl"/lib*/libnccl.so.2 | head -n 1)
compile() {
    cc -std=c11 -D_GNU_SOURCE -Werror -I. -I"$here/toolkit" -isystem "$nccl/include" \
        -isystem "$toolkit/include" "$@"
}
compile -fsyntax-only "$here/prototypes.c"

# Whatever takes a communicator and a stream queues work, and whatever gives one makes one.
sed -n 's/^CALL(\([A-Za-z]*\),.*/nccl\1/p' interpose/table/nccl.def | sort >"$scratch/wrapped"
compile -E -P "$nccl/include/nccl.h" | tr '\n;' ' \n' |
    sed -En 's/.* (nccl[A-Za-z]*) *\(.*(ncclComm_t +comm, *cudaStream_t|ncclComm_t *\*).*/\1/p' |
    sort >"$scratch/needed"
grep -qx ncclAllReduce "$scratch/needed"
grep -qx ncclCommSplit "$scratch/needed"
comm -23 "$scratch/needed" "$scratch/wrapped" >"$scratch/missing"
[ ! -s "$scratch/missing" ] || { echo "FAIL: not wrapped:" && cat "$scratch/missing" && exit 1; }

# Linking finds every row's symbol in the library.
softgpu=$build/tools/softgpu
compile -fPIE -pie -Wl,-z,now,-z,relro -o "$scratch/user" "$here/user.c" "$library" \
    "$softgpu/libcuda.so.1" -ldl -Wl,--allow-shlib-undefined
run() {
    env LD_LIBRARY_PATH="$softgpu:${library%/*}" LD_PRELOAD="$1" NCCL_SOCKET_IFNAME=lo \
        ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0 CONCORDIA_STORE="$stores/store" \
        "$scratch/user" >"$scratch/$2.out" 2>"$scratch/$2.err" || { cat "$scratch/$2.err" && exit 1; }
}
if ldd "$softgpu/libcuda.so.1" | grep -q libasan; then
    skip "running NVIDIA's NCCL, in a program that has no sanitizer; its header and symbols passed"
fi
run '' alone
run "$build/interpose/libconcordia-preload.so" preloaded
diff -u "$scratch/alone.out" "$scratch/preloaded.out"
grep -qxF 'ncclGroupStart(): 0' "$scratch/alone.out"
grep -qxF 'ncclCommGetAsyncError(NULL, &error): 4' "$scratch/alone.out"

count=$(grep -c 'lies in libnccl.so.2$' "$scratch/alone.err")
expect "$count" grep -c 'lies in libconcordia-preload.so$' "$scratch/preloaded.err"
expect 1 grep -c '^concordia: .* one of 2 ranks of an NCCL communicator' "$scratch/preloaded.err"
echo "$count of $(wc -l <"$scratch/wrapped") wrappers are in $library, and agree with it"
