# shellcheck shell=sh
# What the scripts in this folder share.

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

skip() {
    echo "SKIP: $*"
    exit 77
}

lines() {
    printf '%s\n' "$@"
}

# expect TEXT COMMAND...: the command succeeds, and prints just that on its two streams.
expect() {
    printf '%s\n' "$1" >"$scratch/expected"
    shift
    "$@" >"$scratch/printed" 2>&1 || echo "exit status $?" >>"$scratch/printed"
    diff -u "$scratch/expected" "$scratch/printed" || {
        echo "FAIL: $*"
        exit 1
    }
}
