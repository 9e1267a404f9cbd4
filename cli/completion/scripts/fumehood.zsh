#compdef fumehood
# Completes fumehood in zsh. Load it, after compinit, with: source <(fumehood completion zsh)

_fumehood() {
    local program=${${(Q)words[1]}/#\~\//$HOME/} line expl ret=1
    local -a answer offers
    whence -p -- $program >/dev/null || program=fumehood
    line="fumehood ${(j: :)words[2,CURRENT-1]} $PREFIX"
    answer=("${(@f)$(command $program completion --for-line $line 2>/dev/null)}")

    if [[ $answer[1] == command ]]; then
        local dashes=$words[(i)--]
        shift $dashes words
        (( CURRENT -= dashes ))
        _normal
        return
    fi

    compset -P 1 '--[^=]##='
    for line in $answer[2,-1]; do
        offers+=("${${line/$'\t'/:}%:}")
    done
    _describe -t values value offers && ret=0
    case $answer[1] in
    files) _files && ret=0 ;;
    folders) _files -/ && ret=0 ;;
    programs) _command_names -e && ret=0 ;;
    esac
    return ret
}

# From a folder in $fpath, this file is the function's body.
if [[ $funcstack[1] == _fumehood ]]; then
    _fumehood "$@"
else
    compdef _fumehood fumehood
fi
