# shellcheck shell=sh
# What the scripts in this folder share.

# The second is for stores, since /dev/shm may forbid running programs.
scratch=$(mktemp -d) stores=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$scratch" "$stores"' EXIT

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
