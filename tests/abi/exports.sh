#!/bin/sh
# Each installed library exports what it must, and no name that could meet one of the host program's.
# Usage, from the top folder: exports.sh RUNTIME PRELOAD LLAMA_ADAPTER SOFTGPU SOFTGPU_NCCL
. tests/kit/common.sh

# Leaves out the names of versions, and the markers that a sanitizer adds.
exports() {
    nm --dynamic --defined-only "$1" | awk '$2 != "A" && $3 !~ /^__(odr_asan|st.*_asan)/ { print $3 }'
}

# Usage: exports_only LIBRARY EXTENDED_REGULAR_EXPRESSION
exports_only() {
    exports "$1" >"$scratch/names"
    [ -s "$scratch/names" ] || fail "$1 exports nothing"
    ! grep -vxE "$2" "$scratch/names" || fail "$1 exports the names above"
}

exports_only "$1" 'concordia_.*@@CONCORDIA_[0-9.]+|concordia_interpose_attach@@CONCORDIA_PRIVATE'
exports_only "$2" '(cu|p?nccl)[A-Z].*|dlopen|dlclose|dlsym'
exports_only "$3" '(llama|ggml)_.*|accept4|__libc_start_main'
exports_only "$4" 'cu[A-Z].*'
exports_only "$5" 'nccl[A-Z].*'

cc -E -P include/concordia.h | grep -oE '\bconcordia_\w+\(' | tr -d '(' | sort >"$scratch/declared"
exports "$1" | sed -n 's/@@CONCORDIA_[0-9].*//p' | sort | diff "$scratch/declared" - ||
    fail "the header (<) and the library (>) have different functions"
