#!/bin/sh
# Prints the man page. It takes the commands from --help, and the exit codes and variables from the
# manual's tables, so that none is written twice. Usage: generate.sh TEMPLATE CKPTCTL OPERATIONS_MD
set -eu
template=$1 ckptctl=$2 manual=$3

# Makes text safe for roff, and turns Markdown's links into their words and its code into bold.
# shellcheck disable=SC2016 # Markdown's backquotes
escape() {
    sed -E 's/\\/\\e/g; s/-/\\-/g; s/\[([^][]*)\]\([^()]*\)/\1/g; s/`([^`]*)`/\\fB\1\\fR/g'"
            s/^[.']/\\\\\&&/"
}

describe_command() {
    help=$("$ckptctl" "$1" --help)
    printf '%s\n' "$help" | escape | awk '
        sub(/^Usage: /, "") { print ".SS " $0; next }
        /^Options:/ || !NF { next }
        /^  \\-\\-/ {
            hidden = $1 == "\\-\\-help"
            if (hidden) next
            takes_value = $0 ~ /^  [^ ]+ [A-Z]/
            print ".TP\n" (takes_value ? ".BI " $1 " \" " $2 "\"" : ".B " $1)
            sub(takes_value ? "^ *[^ ]+ +[^ ]+" : "^ *[^ ]+", "")
        }
        !hidden { sub(/^ +/, "\\\\\\&"); print }'
}

# Prints, as a list, the rows of the manual's table under this heading.
describe_table() {
    sed -n "/^## $1\$/,/^## /p" "$manual" | escape | awk -F ' *[|] *' '
        /^[|]/ && ++row > 2 { print ".TP\n" $2 "\n" $3 ($4 == "" ? "" : " (default: " $4 ")") }'
}

version=$("$ckptctl" --version)
while IFS= read -r line; do
    case $line in
    @TITLE) echo ".TH CKPTCTL 1 \"\" \"Concordia ${version#* }\" \"User Commands\"" ;;
    @COMMANDS)
        for command in $("$ckptctl" --help | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p'); do
            describe_command "$command"
        done
        ;;
    @CODES) describe_table 'Exit codes' ;;
    @VARIABLES) describe_table Variables ;;
    '.\"'*) ;;
    *) printf '%s\n' "$line" ;;
    esac
done <"$template"
