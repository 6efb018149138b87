#!/bin/bash
# stage.sh BUILD_DIR DEST NATIVE_BIN [SYSROOT]: the programs as a folder that may be moved anywhere.
# With a sysroot they are of its CPU type, and their libraries are taken from there.
set -euo pipefail

build_dir=$1 dest=$2 native=$3 sysroot=${4:-}
here=$(dirname "$(realpath "$0")")
cpu=$(uname -m)
[[ ! $sysroot ]] || cpu=aarch64

# What must match the machine's loader, and every machine has. Debian 12's libstdc++ would also ask
# for a newer glibc than all the rest does.
SYSTEM='^(ld-linux.*|lib(c|dl|gcc_s|m|pthread|resolv|rt|stdc\+\+)\.so\..*)$'

# The terms come from this machine's package of the same library.
add_terms() {
    local package
    package=$(dpkg-query -S "*/$1" 2>/dev/null | sed -n '1s/[:,].*//p') || return 0
    [[ ! -e /usr/share/doc/$package/copyright ]] ||
        install -Dm644 "/usr/share/doc/$package/copyright" "$dest/share/doc/wheelfarm/bundled/$package"
}

add_libraries_of() {
    local name
    for name in $(patchelf --print-needed "$1"); do
        [[ ! $name =~ $SYSTEM && ! -e $dest/lib/$name ]] || continue
        install -Dm644 "$sysroot/usr/lib/$cpu-linux-gnu/$name" "$dest/lib/$name"
        add_terms "$name"
        add_libraries_of "$dest/lib/$name"
    done
}

umask 022
cmake --install "$build_dir" --prefix "$dest" --strip >/dev/null
install -m755 "$sysroot/usr/bin/bwrap" "$dest/bin/"
add_terms bin/bwrap
add_terms libarchive.so.13 # linked statically
for program in "$dest"/bin/{farmctl,farm-coordinator,farm-worker,bwrap}; do
    add_libraries_of "$program"
    # Unlike RUNPATH, RPATH also serves the libraries' own needs.
    patchelf --force-rpath --set-rpath "\$ORIGIN/../lib" "$program"
done
"$here/manuals.sh" "$native" "$dest/share/man/man1"

glibc=$(readelf --version-info --wide "$dest"/{bin,lib}/* | sed -n 's/.*Name: GLIBC_\([0-9.]*\) .*/\1/p' |
    sort -V | tail -n 1)
version=$("$native/farmctl" --version)
printf 'version=%s\ncpu=%s\nglibc=%s\n' "${version#* }" "$cpu" "$glibc" >"$dest/share/wheelfarm/release"
