#!/bin/sh
# Holds every #include to the table of folders in docs/architecture.md. A top folder may use those
# that its row names, whatever they may use, and the public header. No folders may include each
# other, however long the way round; a sub-folder counts as a folder. Run from the top folder.
set -eu
table=docs/architecture.md

# Prints "FOLDER USED..." for each row.
rows() {
    # shellcheck disable=SC2016 # Markdown's backquotes
    sed -n 's/^| `\([a-z]*\)\/` |.*|\([^|]*\)|$/\1 \2/p' "$table" |
        sed 's/the public header//; s/,/ /g'
}

# Prints "FILE INCLUDED", with both paths from the top.
includes() {
    find . \( -path './build*' -o -path ./tests -o -name '.?*' \) -prune -o -type f \
        \( -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' -o -name '*.def' \) \
        -exec grep -HE '^\s*#\s*include\s*["<]' {} + |
        sed -E 's/^\.\/([^:]*):[^"<]*["<]([^">]*).*/\1 \2/' | sort |
        while read -r file name; do
            if [ -f "${file%/*}/$name" ]; then
                name=${file%/*}/$name
            elif [ "${name%%/*}" = "$name" ] || [ ! -d "${name%%/*}" ]; then
                continue # the system's, or the public header
            fi
            case $name in *./*) name=$(realpath -m --relative-to=. "$name") ;; esac
            echo "$file $name"
        done
}

{ rows && echo && includes; } | awk -v table="$table" '
function top(path) { sub(/\/.*/, "", path); return path }
function folder(path) { sub(/\/[^\/]*$/, "", path); return path }
function complain(text) { print text; failed = 1 }

function may_use(user, used, depth,    names, count) {
    if (user == used || used == "include" || user == "any")
        return 1
    for (count = depth < rows ? split(uses[user], names) : 0; count > 0; count--)
        if (may_use(names[count], used, depth + 1))
            return 1
    return 0
}

# Depth first. `open` gives the place of each folder on the way here, and `way` the steps taken.
function visit(here, depth,    nexts, count, i, step) {
    open[here] = depth
    count = split(onward[here], nexts)
    for (i = 1; i <= count; i++) {
        way[depth] = example[here, nexts[i]]
        if (open[nexts[i]]) {
            complain("a cycle of folders:")
            for (step = open[nexts[i]]; step <= depth; step++)
                print "    " way[step]
        } else if (!seen[nexts[i]]++) {
            visit(nexts[i], depth + 1)
        }
    }
    open[here] = 0
}

!NF { past_table = 1; next }
!past_table { name = $1; $1 = ""; uses[name] = $0; is_listed[name] = 1; rows++; next }
{
    if (!is_listed[top($1)] && !missed[top($1)]++)
        complain(top($1) "/ has no row in " table)
    else if (is_listed[top($1)] && !may_use(top($1), top($2), 0))
        complain($1 " includes " $2 ", but " top($1) "/ may not use " top($2) "/")
    from = folder($1)
    to = folder($2)
    if (from != to && !((from, to) in example)) {
        example[from, to] = $1 " includes " $2
        onward[from] = onward[from] " " to
        starts[++edges] = from
    }
}
END {
    if (!edges)
        complain("no folder includes another; is this the top folder?")
    for (edge = 1; edge <= edges; edge++)
        if (!seen[starts[edge]]++)
            visit(starts[edge], 1)
    exit failed
}'
