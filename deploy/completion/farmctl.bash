# shellcheck shell=bash
_farmctl() {
    mapfile -t COMPREPLY < <(farmctl --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _farmctl farmctl
