#!/bin/sh
# check-links.sh refuses each kind of broken link and path, in a small tree. Run from the top folder.
# shellcheck disable=SC2016 # Markdown's backquotes
. tests/kit/common.sh
check=$PWD/tools/check-links.sh

# Makes a sound tree, and adds lines to one page. Usage: plant PAGE LINE...
plant() {
    rm -rf "$scratch/tree"
    mkdir -p "$scratch/tree/docs" "$scratch/tree/store/part"
    (
        cd "$scratch/tree" || exit
        touch store/part/a.c
        echo '[a](docs/a.md#the-tools-job) [far](https://example.com/a) `part/` `a.c`' >README.md
        printf '%s\n' '# The `tool`'\''s job' '## Twice' '## Twice' '```' '# comment' '```' \
            '[a](#twice-1) [b](../store/part) `cc store/part/a.c build/a.c`' >docs/a.md
        page=$1
        shift
        printf '%s\n' "$@" >>"$page"
        "$check"
    ) >"$scratch/report"
}

# Usage: refused PATTERN_IN_THE_REPORT PAGE LINE...
refused() {
    pattern=$1
    shift
    ! plant "$@" || fail "this passed: $*"
    expect "$scratch/report" "$pattern"
}

plant README.md || fail "a sound tree was refused: $(cat "$scratch/report")"
refused '^README.md:2: a link to docs/b.md leads nowhere$' README.md '[a](docs/a.md) [b](docs/b.md)'
refused 'link to docs/README.md ' docs/a.md '[a](README.md)'
refused 'link to docs/plot.svg ' docs/a.md '![a](plot.svg)'
refused 'link to docs/a.md#gone ' README.md '[a](docs/a.md#gone)'
refused 'link to README.md#twice ' README.md '[a](#twice)'
refused 'link to docs/a.md#twice-2 ' docs/a.md '[a](#twice-2)'
refused 'link to docs/a.md#comment ' docs/a.md '[a](#comment)'
refused '^docs/a.md:8: there is no store/a.c$' docs/a.md 'See `a.c` and `cc store/a.c`.'
refused 'there is no store/b.sh$' README.md '```sh' 'store/b.sh build' '```'
refused 'no path ends in b.c$' README.md '`b.c`'
refused 'no path ends in art/$' README.md '`art/`'
