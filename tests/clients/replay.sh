#!/bin/sh
# Programs on libraries from PyPI are killed, and replayed or started cold.
# Usage, from the top folder: replay.sh CASE CKPTCTL TOOLKIT
set -eu
which=$1 ckptctl=$2 toolkit=$3
. tests/clients/common.sh

fail() {
    cat "$scratch/errors"
    echo "FAIL: $*"
    exit 1
}

# Usage: drill COMMAND... The drill itself fails a life that skips fewer launches than were sealed.
drill() {
    "$ckptctl" drill --json --kills 20 --every 1 --size 32M -- "$@" >"$scratch/report" ||
        { jq .failure "$scratch/report" && exit 1; }
    jq --exit-status '.faults_delivered == 20 and .totals.launches_skipped > 0' "$scratch/report"
}

run() {
    "$ckptctl" run --restarts 0 --every 1 --store "$stores/store" --size 32M -- "$@" \
        >"$scratch/output" 2>"$scratch/errors"
}

crash() {
    rm -f "$stores/store"
    ! CONCORDIA_FAULT=kill-commit@5 run "$@" || fail "it was not killed"
}

# Usage: starts_cold CAUSE COMMAND...
starts_cold() {
    cause=$1
    shift
    run "$@" || fail "the run failed"
    grep -q "^ckptctl: starting .* cold: .*likely cause is .*$cause" "$scratch/errors" ||
        fail "it did not start cold for $cause"
}

# The life that was stopped may have printed the start of it too.
ends_with_right_output() {
    "$@" 2>/dev/null >"$scratch/expected"
    tail -n "$(wc -l <"$scratch/expected")" "$scratch/output" | diff "$scratch/expected" -
}

model=$scratch/model prompt=$scratch/prompt
"$python" tests/clients/tiny_llama.py "$model" 1
echo 5 17 30 >"$prompt"
set -- "$python" tests/clients/generate.py "$model" "$prompt"

case $which in
tinygrad)
    drill "$@" 80 7
    jq --exit-status '.undisturbed.counters | .call_journal_bytes / 80 < 4096' "$scratch/report"

    crash "$@" 80 7
    "$python" tests/clients/find_weights.py "$model/model.safetensors" "$stores/store"
    ;;
changes)
    crash "$@" 8 7
    echo 5 17 31 >"$prompt"
    starts_cold "a changed prompt" "$@" 8 7
    ends_with_right_output "$@" 8 7

    crash "$@" 8 7
    "$python" tests/clients/tiny_llama.py "$model" 2
    starts_cold "changed weights" "$@" 8 7
    ends_with_right_output "$@" 8 7

    crash "$@" 8
    starts_cold "a seed taken from the clock" "$@" 8
    ;;
bindings)
    cp tests/clients/bindings.py tests/clients/results.py "$scratch"
    set -- "$python" "$scratch/bindings.py"
    drill "$@"

    crash "$@"
    sed -i s/1664525/1664527/ "$scratch/bindings.py"
    starts_cold "changed" "$@"
    ends_with_right_output "$@"
    ;;
esac
