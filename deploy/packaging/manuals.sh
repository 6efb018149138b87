#!/bin/bash
# manuals.sh BIN DEST: the man pages, made from what the programs' --help says.
set -euo pipefail

bin=$1 dest=$2
version=$("$bin/farmctl" --version)
date=$(date -u -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}" +%F)

# A help text as roff. Two spaces and a dash start an option; deeper lines go on with it.
to_roff() {
    sed -E -e 's/\\/\\e/g' -e "s/^([.'])/\\\\\&\\1/" -e 's/^usage: (.*[^ ]) *$/\\fB\1\\fR\n.PP/' \
        -e 's/^  (-[^ ]+(,? [-A-Z0-9][^ ]*| [a-z|]*(\||none)[a-z]*)?) *(.*)/.TP\n.B \1\n\4/' \
        -e 's/^ +//' -e 's/^$/.PP/' -e 's/-/\\-/g' |
        awk '$0 == ".PP" { gap = 1; next } NF { if (gap && $0 != ".TP") print ".PP"; gap = 0; print }'
}

# page NAME SUMMARY: its description comes on standard input.
page() {
    {
        printf '.TH %s 1 %s "Wheelfarm %s"\n.SH NAME\n%s \\- %s\n.SH DESCRIPTION\n' \
            "${1^^}" "$date" "${version#* }" "$1" "$2"
        cat
        printf '.SH SEE ALSO\nThe manual, in\n.IR /usr/share/doc/wheelfarm .\n'
    } >"$dest/$1.1"
}

commands() {
    "$bin/farmctl" --help | tail -n 1 | to_roff
    local words
    "$bin/farmctl" --help | sed -nE 's/^  ([a-z].{14}).*/\1/p' | while read -ra words; do
        echo ".SS ${words[*]}"
        "$bin/farmctl" "${words[@]}" --help | to_roff
    done
}

mkdir -p "$dest"
commands | page farmctl "build Python wheels with CUDA code, on a farm"
"$bin/farm-coordinator" --help | to_roff | page farm-coordinator "keep a farm's builds and cache"
"$bin/farm-worker" --help | to_roff | page farm-worker "run a farm's steps, builds and checks"
