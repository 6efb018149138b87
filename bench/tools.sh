#!/bin/sh
# Installs the benchmark's peers, ccache and sccache, from conda-forge into build/bench/tools.
# The folder holds only the two programs and their libraries, and works wherever it is copied.
set -eu

tools=$(cd "$(dirname "$0")/.." && pwd)/build/bench/tools
if [ -x "$tools/bin/ccache" ] && [ -x "$tools/bin/sccache" ]; then
    exit 0
fi
if ! command -v micromamba >/dev/null; then
    echo "error: micromamba is needed to install ccache and sccache" >&2
    echo "  hint:  install it, or put both programs on PATH, or choose --tools pip,wheelfarm" >&2
    exit 1
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
micromamba create --quiet --yes --prefix "$scratch/env" --channel conda-forge ccache sccache >&2

mkdir -p "$tools/bin" "$tools/lib"
for name in ccache sccache; do
    ldd "$scratch/env/bin/$name" | while read -r _ _ library _; do
        case $library in
        "$scratch"/*) cp -L "$library" "$tools/lib/" ;;
        esac
    done
    cp "$scratch/env/bin/$name" "$tools/bin/"
done
strip "$tools"/bin/* "$tools"/lib/*
