#!/bin/sh
# check-layers.sh refuses each kind of violation, in a small tree. Run from the top folder.
. tests/kit/common.sh
check=$PWD/tools/check-layers.sh

# Makes a sound tree under the real table, and adds to it. Usage: plant [FILE INCLUDED]...
plant() {
    rm -rf "$scratch/tree"
    mkdir -p "$scratch/tree/docs"
    cp docs/architecture.md "$scratch/tree/docs"
    set -- base/a.h '<sys/types.h>' include/concordia.h '<stdint.h>' store/a.h '"base/a.h"' \
        store/part/a.h '"store/a.h"' api/a.c '"store/part/a.h"' tools/a.c '"api/a.h"' \
        examples/a.c '<concordia.h>' tests/a.c '"tools/a.h"' "$@"
    while [ $# -gt 0 ]; do
        mkdir -p "$scratch/tree/${1%/*}"
        echo "#include $2" >>"$scratch/tree/$1"
        shift 2
    done
    (cd "$scratch/tree" && "$check") >"$scratch/report"
}

# Usage: refused PATTERN_IN_THE_REPORT [FILE INCLUDED]...
refused() {
    pattern=$1
    shift
    ! plant "$@" || fail "this passed: $*"
    expect "$scratch/report" "$pattern"
}

plant || fail "a sound tree was refused: $(cat "$scratch/report")"
refused '^base/b.c includes store/a.h, but base/ may not use store/$' base/b.c '"store/a.h"'
refused 'jit/ may not use store/' jit/a.cu '"store/a.h"'
refused 'interpose/ may not use api/' interpose/table/a.def '"api/a.h"'
refused 'adapters/ may not use base/' adapters/llama/a.c '<base/a.h>'
refused 'examples/ may not use store/' examples/llm/a.c '"../../store/a.h"'
refused '^extra/ has no row' extra/a.c '"base/a.h"'
refused '^a cycle' store/b.c '"store/part/a.h"'
refused '^a cycle' store/b.c '"part/a.h"'
refused '^    tools/z/a.h includes tools/x/a.h$' \
    tools/x/a.h '"tools/y/a.h"' tools/y/a.h '"tools/z/a.h"' tools/z/a.h '"tools/x/a.h"'
