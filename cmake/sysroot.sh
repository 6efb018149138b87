#!/bin/bash
# sysroot.sh DIR ARCHITECTURE SOURCES PACKAGE...: unpacks these Debian packages, and all that they
# need, into a new folder. SOURCES is a sources.list, or "" for this machine's own.
# apt gets a state of its own, so this needs no root and changes nothing of the machine's.
set -euo pipefail

dir=$(realpath -m -- "$1") architecture=$2 sources=$3
shift 3
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state"/{lists,archives}/partial "$dir"/usr/{bin,lib,sbin}
touch "$state/status"

options=(
    -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
    -o Acquire::Languages=none
    -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
    -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true
)
if [[ $sources ]]; then
    options+=(-o "Dir::Etc::SourceList=$(realpath "$sources")" -o Dir::Etc::SourceParts=-)
fi
apt-get "${options[@]}" update
apt-get "${options[@]}" install --download-only --no-install-recommends "$@"

ln -s usr/bin usr/lib usr/sbin "$dir"
for package in "$state"/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" |
        tar -x --keep-directory-symlink --no-same-owner --exclude=./usr/share -C "$dir"
done

# An absolute symlink would lead to this machine's files.
find "$dir" -type l -lname '/*' -print0 | while IFS= read -rd '' link; do
    ln -sfnr "$dir$(readlink "$link")" "$link"
done
