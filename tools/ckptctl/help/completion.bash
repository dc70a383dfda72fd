# shellcheck shell=bash
# Completion of ckptctl, for bash-completion. It knows only what `ckptctl --help` tells it.

_ckptctl_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# Prints an option's placeholder and then its help, or nothing if it takes no value.
_ckptctl_describe() {
    awk -v option="$1" '/^  --/ { found = $1 == option && /^  [^ ]+ [A-Z]/; sub(/[^ ]+/, "") }
        found { $1 = $1; printf "%s ", $0 }' <<<"$help"
}

_ckptctl_value() {
    local choices='^[A-Z]+ (([a-z0-9-]+,? )+)or ([a-z0-9-]+)(;| \(| $)'
    if [[ $1 == PATH\ * ]]; then
        _filedir
    elif [[ $1 =~ $choices ]]; then
        _ckptctl_offer "${BASH_REMATCH[1]//,/} ${BASH_REMATCH[3]}"
    fi
}

# Hands over to the completion of the program that words[$1] names. Bash's own count of words is
# higher, since it splits them at "=" and ":".
_ckptctl_program() {
    local before offset=0 joined=
    printf -v before %s "${words[@]:0:$1}"
    while ((${#joined} < ${#before})); do
        joined+=${COMP_WORDS[offset++]}
    done
    _command_offset "$offset"
}

_ckptctl() {
    # shellcheck disable=SC2034 # split is for _init_completion
    local cur prev words cword split ckptctl help usage value options_ended='' i
    _init_completion -s -n : || return
    ckptctl=$(dequote "$1")

    if ((cword == 1)); then
        help=$("$ckptctl" --help 2>/dev/null) || return
        _ckptctl_offer "$(awk '/^  [a-z]/ { print $1 }' <<<"$help") ${cur:+--help --version}"
        return
    fi
    help=$("$ckptctl" "${words[1]}" --help 2>/dev/null) || return
    usage=${help%%$'\n'*}

    for ((i = 2; i < cword; i++)); do
        if [[ $options_ended || ${words[i]} != -* ]]; then
            [[ $usage != *COMMAND* ]] || break
        elif [[ ${words[i]} == -- ]]; then
            options_ended=yes
        elif [[ $(_ckptctl_describe "${words[i]}") ]]; then
            ((i++))
        fi
    done

    if ((i >= cword)) && [[ ! $options_ended ]]; then
        value=$(_ckptctl_describe "$prev")
        if [[ $value ]]; then
            _ckptctl_value "$value"
            return
        elif [[ $cur == -* || $usage == *'[OPTION]...' ]]; then
            _ckptctl_offer "$(awk '/^  --/ { print $1 }' <<<"$help")"
            return
        fi
    fi
    if [[ $usage == *COMMAND* ]]; then
        _ckptctl_program "$i"
    else
        _filedir
    fi
}

complete -F _ckptctl ckptctl
