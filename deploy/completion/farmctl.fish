function __farmctl_words
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    farmctl --complete $words[2..] "$current" 2>/dev/null
end
complete -c farmctl -n 'count (__farmctl_words) >/dev/null' -f -a '(__farmctl_words)'
