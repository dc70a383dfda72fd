#!/bin/sh
# What real clients are given when they look up the driver's functions, judged by the toolkit's own
# headers. Usage: lookups.sh CASE BUILD TOOLKIT [LIBCUDART]
set -eu
case=$1 build=$(realpath "$2") toolkit=$3 cudart=${4:-}
here=${0%/*}
# shellcheck source=tests/preload/common.sh
. "$here/common.sh"

preload=$build/interpose/libconcordia-preload.so
programs=$build/tests/preload
mocks=$programs/mocks
export ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0 CONCORDIA_STRICT=1

# judge COMPLETE COMMAND...: on a driver that has every ABI, each answer leads where it should.
judge() {
    complete=$1
    shift
    LD_PRELOAD=$mocks/libwitness.so:$preload:$mocks/libconcordia.so.0 \
        LD_LIBRARY_PATH=$mocks/toolkit "$@" >"$scratch/log"
    awk -v complete="$complete" -f "$here/verdicts.awk" "$here/../../interpose/table/harmless.def" \
        "$here/strangers.txt" "$scratch/log"
}

# client OUTCOME COMMAND...: the same; and on softgpu it asks and ends as it does without the preload.
client() {
    outcome=$1
    shift
    judge 0 "$@"
    export LD_LIBRARY_PATH="$build/tools/softgpu" CONCORDIA_STORE="$stores/store"
    LD_PRELOAD=$mocks/libwitness.so "$@" >"$scratch/alone" 2>&1
    expect 1 grep -c "^$outcome\$" "$scratch/alone"
    [ "$(grep -c '^lookup cu.* found' "$scratch/alone")" -gt 100 ]
    expect "$(cat "$scratch/alone")" \
        env LD_PRELOAD="$mocks/libwitness.so:$preload" "$@"
    echo "on softgpu: $(grep -c '^lookup' "$scratch/alone") lookups, then $(grep -v '^lookup' "$scratch/alone")"
}

# The first of the toolkit's files that these patterns match, if any.
find_in_toolkit() {
    for file in "$toolkit"/lib/$1 "$toolkit"/lib64/$1; do
        [ ! -e "$file" ] || { echo "$file" && return; }
    done
}

exports() {
    nm -D --defined-only "$1" | awk '$3 ~ /^cu[A-Z]/ { print $3 }'
}

# Prints the arguments that the mock of the toolkit's driver does not export, and "none".
unknown() {
    exports "$mocks/toolkit/libcuda.so.1" >"$scratch/known"
    lines "$@" none | grep -vxFf "$scratch/known"
}

# The symbols that the mock infers from the typedefs are those of cuda.h and of NVIDIA's stub.
test_oracle() {
    macro='s/^ *#define \(cu[A-Za-z0-9]*\)  *\(__CUDA_API_PT..(\)\{0,1\}\1\(_v[0-9]\).*/\1\3/p'
    symbols=$(sed -n "$macro" "$toolkit/include/cuda.h")
    echo "$symbols" | expect cuMemAlloc_v2 grep -x 'cuMemAlloc_.*'
    # shellcheck disable=SC2086 # a list of symbols
    expect none unknown $symbols
    stub=$(find_in_toolkit stubs/libcuda.so)
    [ -n "$stub" ] || skip "the toolkit has no stub of the driver"
    expect none unknown "$(exports "$stub")"
}

test_every_abi() {
    # An older toolkit lacks some of what the lists name.
    complete=$(awk '$2 == "CUDA_VERSION" { print ($3 >= 13000) }' "$toolkit/include/cuda.h")
    judge "$complete" "$programs/every_abi"
}

test_shared_cudart() {
    cudart=${cudart:-$(find_in_toolkit 'libcudart.so*')}
    [ -n "$cudart" ] || skip "the toolkit has no libcudart.so"
    client 'cudaMalloc returned [1-9][0-9]*' "$programs/cudart_user" "$cudart"
}

test_static_cudart() {
    [ -n "$(find_in_toolkit libcudart_static.a)" ] || skip "the toolkit has no libcudart_static.a"
    client 'cudaMalloc returned [1-9][0-9]*' "$programs/static_cudart_user"
}

test_cuda_bindings() {
    python=$here/../../build/venv/bin/python
    "$python" -c 'import cuda.bindings' 2>/dev/null || skip "build/venv has no cuda-bindings"
    client 'cuInit returned 0' "$python" "$here/bindings_user.py"
}

"test_$case"
