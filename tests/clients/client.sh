#!/bin/sh
# A program on a library from PyPI prints the same under ckptctl run, and tracing misses nothing.
# Usage, from the top folder: client.sh NAME CKPTCTL TOOLKIT
set -eu
name=$1 ckptctl=$2 toolkit=$3
. tests/clients/common.sh
[ "$name" != decode ] || [ -e "$toolkit/include/cuda_fp16.h" ] ||
    skip "tinygrad needs the headers of a whole toolkit for halves"

# softgpu names each function that it is asked for and lacks, and the bindings ask for them all.
run() {
    "$@" "$python" "tests/clients/$name.py" >"$scratch/output" 2>&1 || echo "exit status $?"
    grep -v '^softgpu: softgpu lacks cu' "$scratch/output"
}

run env >"$scratch/alone"
! grep '^exit status' "$scratch/alone" || { cat "$scratch/alone" && exit 1; }
expect "$(cat "$scratch/alone")" run env CONCORDIA_AUDIT=1 CONCORDIA_STRICT=1 \
    "$ckptctl" run --restarts 0 --store "$stores/store" --size 64M --every 1 --

"$ckptctl" status --json "$stores/store" | tee "$scratch/status"
jq --exit-status '.automatic.interval_seconds > 0 and (.counters | .sealed > 5 and
    .sealed == .boundaries and .audited_epochs == .sealed - 1 and .audit_misses == 0 and
    .opaque_epochs == 0 and .unprotected_bytes == 0 and .modules_rewritten == .module_loads)' \
    "$scratch/status"
