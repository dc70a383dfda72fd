#!/bin/sh
# Types into an interactive bash, presses Tab, and looks at the line that results.
# Usage, from the top folder: completion.sh CKPTCTL
. tests/kit/common.sh
library=/usr/share/bash-completion/bash_completion
[ -f $library ] || skip "there is no bash-completion; \`make test\` installs it"

mkdir -p "$scratch/the bin" "$scratch/here/my stores"
ln -s "$(realpath "$1")" "$scratch/the bin/ckptctl"
ln -s /bin/true "$scratch/the bin/an-engine"
touch "$scratch/here/my stores/job one" "$scratch/here/model.gguf"
cat >"$scratch/bashrc" <<END
. $library
. '$PWD/tools/ckptctl/help/completion.bash'
PATH='$scratch/the bin':\$PATH HISTFILE=/dev/null
cd '$scratch/here'
complete -W '--temperature --tokens' an-engine
bind -x '"\C-t": echo "\${READLINE_LINE% }"; READLINE_LINE='
END

# Usage: completes TYPED RESULT
completes() {
    printf '%s\t\024' "$1" >>"$scratch/keys"
    printf '%s\n' "$2" >>"$scratch/expected"
}

# Alt-* inserts every completion.
offers() {
    printf '%s\033*\024' "$1" >>"$scratch/keys"
    printf '%s%s\n' "$1" "$(echo "$2" | LC_ALL=C sort | xargs)" >>"$scratch/expected"
}

commands=$(ckptctl_commands "$1")
offers 'ckptctl ' "$commands"
for command in $commands; do
    last=$("$1" "$command" --help | awk '/^  --/ && $1 != "--help" { last = $1 } END { print last }')
    completes "ckptctl $command ${last%?}" "ckptctl $command $last"
done
offers 'ckptctl doctor ' "$("$1" doctor --help | grep -o '^  --[a-z-]*')"
completes 'ckptctl --v' 'ckptctl --version'
completes 'ckptctl nonsense --j' 'ckptctl nonsense --j'
completes '../the\ bin/ckptctl ver' '../the\ bin/ckptctl verify'

completes 'ckptctl drill --fault dev' 'ckptctl drill --fault device-error'
completes 'ckptctl drill --fault=ha' 'ckptctl drill --fault=hang'
completes 'ckptctl drill --kills mod' 'ckptctl drill --kills mod'

completes 'ckptctl verify my' 'ckptctl verify my\ stores/'
completes 'ckptctl verify --json my\ stores/j' 'ckptctl verify --json my\ stores/job\ one'
completes 'ckptctl verify "my stores/j' 'ckptctl verify "my stores/job one"'
completes 'ckptctl verify model.gguf --rep' 'ckptctl verify model.gguf --repair'
completes 'ckptctl run --store my\ stores/j' 'ckptctl run --store my\ stores/job\ one'
completes 'ckptctl run --store=my\ stores/j' 'ckptctl run --store=my\ stores/job\ one'

completes 'ckptctl run -- an-eng' 'ckptctl run -- an-engine'
completes 'ckptctl run --size 1G an-eng' 'ckptctl run --size 1G an-engine'
completes 'ckptctl run -- an-engine --te' 'ckptctl run -- an-engine --temperature'
completes 'ckptctl run an-engine --sof' 'ckptctl run an-engine --sof'
completes 'ckptctl drill -- cat mod' 'ckptctl drill -- cat model.gguf'
line='ckptctl run --store=my\ stores/a --replica s3://b/c --softgpu -- an-engine --to'
completes "$line" "${line}kens"

LC_ALL=C INPUTRC=/dev/null TERM=xterm setsid --wait bash --rcfile "$scratch/bashrc" -i \
    <"$scratch/keys" >"$scratch/lines" 2>"$scratch/terminal"
diff "$scratch/expected" "$scratch/lines" || fail "bash completed the lines above otherwise"
