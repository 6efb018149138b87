#!/bin/sh
# Installs the benchmark's peers into build/bench/tools: ccache from conda-forge, and sccache from
# its makers' wheel. The folder holds only the two programs and their libraries, and works wherever
# it is copied.
set -eu

tools=${1:-$(cd "$(dirname "$0")/.." && pwd)/build/bench/tools}
if [ -x "$tools/bin/ccache" ] && [ -x "$tools/bin/sccache" ]; then
    exit 0
fi
if ! command -v micromamba >/dev/null || ! command -v uv >/dev/null; then
    echo "error: micromamba and uv are needed to install ccache and sccache" >&2
    echo "  hint:  install them, or put both programs on PATH, or choose --tools pip,wheelfarm" >&2
    exit 1
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
micromamba create --quiet --yes --prefix "$scratch/env" --channel conda-forge ccache >&2
uv pip install --quiet --no-build --target "$scratch/wheel" sccache

mkdir -p "$tools/bin" "$tools/lib"
ldd "$scratch/env/bin/ccache" | while read -r _ _ library _; do
    case $library in
    "$scratch"/*) cp -L "$library" "$tools/lib/" ;;
    esac
done
cp "$scratch/env/bin/ccache" "$scratch/wheel/bin/sccache" "$tools/bin/"
strip "$tools"/bin/* "$tools"/lib/*
