# Completes fumehood in fish. Load it with: fumehood completion fish | source

function __fumehood_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct | string collect)
    set -l program (string replace -r -- '^~/' $HOME/ $words[1])
    command -q -- $program; or set program fumehood
    set -l line (string escape -- $words)
    set -l answer (command $program completion --for-line "$line $typed" 2>/dev/null)

    if test "$answer[1]" = command
        set -e line[1..(contains -i -- -- $words)]
        complete -C (string join -- ' ' $line "$typed" | string collect)
        return
    end

    set -l flag (string match -r -- '^--[^=]+=' "$typed")
    set -l value (string replace -r -- '^--[^=]+=' '' "$typed")
    set -l offers $answer[2..]
    # A command that has no completion of its own gets fish's file names.
    switch "$answer[1]"
        case files
            set -a offers (complete -C "__fumehood_files $value")
        case folders
            set -a offers (complete -C "__fumehood_files $value" | string match -- '*/')
        case programs
            set -a offers (complete -C "$value")
    end
    for offer in $offers
        printf '%s\n' "$flag$offer"
    end
end

complete -c fumehood -e
complete -c fumehood -f -a '(__fumehood_complete)'
