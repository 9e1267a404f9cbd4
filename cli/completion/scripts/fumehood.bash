# Completes fumehood in bash. Load it with: source <(fumehood completion bash)

_fumehood() {
    local program=${1/#\~\//$HOME/} typed=$2 flag='' adds='' word at
    COMPREPLY=()
    type -P -- "$program" >/dev/null || program=fumehood
    if [[ $3 == *[\<\>] ]]; then
        compopt -o default
        return
    fi
    # In --flag=value, bash's word is the value alone, unless COMP_WORDBREAKS lacks the sign.
    case $typed in
    =) typed='' ;;
    --*=*) flag=${typed%%=*}= typed=${typed#*=} ;;
    [\"\']*) typed=${typed:1} ;;
    esac

    {
        read -r adds
        while IFS=$'\t' read -r word _; do
            [[ $word == "$typed"* ]] && COMPREPLY+=("$flag$word")
        done
    } < <(command "$program" completion --for-line "${COMP_LINE:0:COMP_POINT}" 2>/dev/null)

    if [[ $adds == command ]]; then
        for ((at = 1; at < COMP_CWORD; at++)); do
            [[ ${COMP_WORDS[at]} == -- ]] && break
        done
        # With bash-completion, the command gets its own completion.
        if declare -F _command_offset >/dev/null; then
            _command_offset $((at + 1))
            return 0
        fi
        ((at + 1 == COMP_CWORD)) && adds=programs || adds=files
    fi
    [[ $adds == programs && $typed == */* ]] && adds=files

    local -a found=()
    case $adds in
    folders) compopt -o dirnames ;;
    programs) mapfile -t found < <(compgen -c -- "$typed") ;;
    files)
        # bash falls back on files only if nothing else matches.
        compopt -o default
        [[ $typed && ${#COMPREPLY[@]} != 0 ]] && mapfile -t found < <(compgen -f -- "$typed")
        ;;
    esac
    # Of a function's words, bash would leave some that hold $(...) unquoted.
    for word in "${found[@]}"; do
        [[ $word == *[^[:alnum:]._+-]* ]] && continue
        compopt -o filenames
        COMPREPLY+=("$word")
    done
    return 0
}

complete -F _fumehood fumehood
