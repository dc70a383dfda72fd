#!/bin/sh
# Has Spin check executor.pml. Usage: check.sh sound|faulty [-DMACRO[=VALUE]]...
# "faulty" passes only if Spin finds the mistake that a macro has put in.
set -eu
expected=$1
shift
model=$(cd "$(dirname "$0")" && pwd)/executor.pml
if ! command -v spin >/dev/null; then
    echo "SKIP: spin is not installed"
    exit 77
fi

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
spin "$@" -a "$model" >/dev/null
optimisation=-O0
[ "$expected" = faulty ] || optimisation=-O1
cc -w "$optimisation" -DSAFETY -DCOLLAPSE -o pan pan.c
./pan -m100000 -w24 -n >report
grep -E '^pan:|errors:|states, stored' report

if [ "$expected" = faulty ]; then
    grep -qE 'assertion violated|invalid end state' report && grep -q 'errors: 1' report
else
    grep -q 'errors: 0' report && ! grep -qE 'too small|not completed' report
fi
