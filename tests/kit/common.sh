# shellcheck shell=sh
# What these tests share: a scratch folder that is removed at the end, and ways to fail.
set -eu

scratch=$(mktemp -d)

# ckptctl reaches a folder with a space in its path by a link, which it leaves for others to use.
trap 'find "/dev/shm/concordia-$(id -u)" -lname "$scratch/*" -delete 2>/dev/null || true
      rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

skip() {
    echo "SKIP: $*"
    exit 77
}

# Usage: expect FILE EXTENDED_REGULAR_EXPRESSION...
expect() {
    file=$1
    shift
    for pattern; do
        grep -qE -- "$pattern" "$file" || {
            cat "$file"
            fail "no line above matches: $pattern"
        }
    done
}

# Usage: ckptctl_commands CKPTCTL
ckptctl_commands() {
    "$1" --help | awk '/^Commands:/, !NF { if (NF > 1) print $1 }' | grep . || fail "no commands"
}
