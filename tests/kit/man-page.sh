#!/bin/sh
# The man page draws no warning, and has every command, option, variable and exit code.
# Usage, from the top folder: man-page.sh CKPTCTL PAGE
. tests/kit/common.sh
command -v mandoc >/dev/null || skip "there is no mandoc; \`make test\` installs it"

# The page has no date, so that builds repeat.
! mandoc -T lint -W warning "$2" | grep -v 'missing date' || fail "mandoc warns as above"
mandoc -T ascii -O width=900 "$2" | sed 's/.\x08//g; s/  */ /g' >"$scratch/page"

commands=$(ckptctl_commands "$1")
for command in $commands; do
    sed -n "/^ ckptctl $command \[/,/^ ckptctl [a-z]* \[\|^EXIT/p" "$scratch/page" | tr -s ' \n' ' ' \
        >"$scratch/section"
    "$1" "$command" --help | sed -E '/^(Options:|  --help )/d; s/^Usage://; s/`//g; s/ +/ /g' |
        while read -r line; do
            grep -qF -- "$line" "$scratch/section" || fail "$command lacks: $line"
        done
done
expect "$scratch/page" '^ CONCORDIA_STORE$' '^ CONCORDIA_STRICT$' '^ 5 .*damaged' '^Concordia [0-9]'
! grep -E '\]\(|`|^@' "$scratch/page" || fail "markup is left in the lines above"
