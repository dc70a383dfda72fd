#!/bin/sh
# Checks that what README.md and docs/ point at is there: each relative link with its anchor, and
# each path of this tree that they write as code. Run from the top folder.
set -eu

# These look like ours, and are the toolkit's, NCCL's or the cache's.
foreign='include/cuda.h cudaTypedefs.h nccl.h modules/'

tree() {
    find . -mindepth 1 \( -path './build*' -o -path ./.git \) -prune -o \
        -type d -printf '%P/\n' -o -printf '%P\n'
}

tree | awk -v foreign="$foreign" '
function complain(place, text) { print place ": " text; failed = 1 }
function exists(path) { return path in paths || (path "/") in paths }

function add_path(path) {
    paths[path]
    do
        tails[path]
    while (sub(/^[^\/]*\//, "", path) && path != "")
}

# As GitHub makes them: a heading that is repeated gets a number.
function add_anchor(heading,    repeats) {
    sub(/^#+ +/, "", heading)
    heading = tolower(heading)
    gsub(/[^a-z0-9_ -]/, "", heading)
    gsub(/ /, "-", heading)
    repeats = headings[FILENAME, heading]++
    anchors[FILENAME "#" heading (repeats ? "-" repeats : "")]
}

function add_link(target,    folder) {
    if (target ~ /^[a-z]+:/)
        return
    folder = FILENAME
    sub(/[^\/]*$/, "", folder)
    target = (target ~ /^#/ ? FILENAME : folder) target
    sub(/^docs\/\.\.\//, "", target)
    links[++link_count] = target
    places[link_count] = FILENAME ":" FNR
}

# A word that starts with a top folder is a whole path. Quoted alone, the name of a source file or
# of a folder may leave out the folders above it.
function check_code(code, is_quoted,    words, count, i, word, top) {
    count = split(code, words, /[^A-Za-z0-9_.\/*$~-]+/)
    for (i = 1; i <= count; i++) {
        word = top = words[i]
        if (word ~ /[*$]/ || index(" " foreign " ", " " word " "))
            continue
        if (sub(/\/.*/, "/", top) && top in paths) {
            if (!exists(word))
                complain(FILENAME ":" FNR, "there is no " word)
        } else if (is_quoted && count == 1 && top != "build/" && !(word in tails) &&
                   word ~ /^[a-z].*(\/|\.(c|h|cu|cuh|def|sh|py))$/) {
            complain(FILENAME ":" FNR, "no path ends in " word)
        }
    }
}

FILENAME !~ /\.md$/ { add_path($0); next }
/^ *```/ { is_fenced = !is_fenced; next }
is_fenced { check_code($0, 0); next }
/^#+ / { add_anchor($0) }
{
    count = split($0, pieces, "`")
    for (i = 2; i <= count; i += 2)
        check_code(pieces[i], 1)
    for (rest = $0; match(rest, /\]\([^)]*\)/); rest = substr(rest, RSTART + RLENGTH))
        add_link(substr(rest, RSTART + 2, RLENGTH - 3))
}
END {
    for (i = 1; i <= link_count; i++)
        if (!(links[i] in anchors) && !exists(links[i]))
            complain(places[i], "a link to " links[i] " leads nowhere")
    exit failed
}' - README.md docs/*.md
