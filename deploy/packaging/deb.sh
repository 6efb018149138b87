#!/bin/bash
# deb.sh STAGED OUT_DIR: a Debian package of what stage.sh has made.
set -euo pipefail

staged=$1 out=$2
deploy=$(dirname "$(dirname "$(realpath "$0")")")
version='' cpu='' glibc=''
# shellcheck source=/dev/null
. "$staged/share/wheelfarm/release"
arch=arm64
[[ $cpu != x86_64 ]] || arch=amd64

umask 022
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"
mkdir -p "$root"/{DEBIAN,usr/{bin,lib,share}}
cp -r "$staged" "$root/usr/lib/wheelfarm"
mv "$root"/usr/lib/wheelfarm/share/{bash-completion,doc,fish,man,zsh} "$root/usr/share/"
gzip -9n "$root"/usr/share/man/man1/*
rm "$root/usr/share/doc/wheelfarm/LICENSE"
install -m644 "$deploy/debian/copyright" "$root/usr/share/doc/wheelfarm/"
ln -sr "$root"/usr/lib/wheelfarm/bin/{farmctl,farm-coordinator,farm-worker} "$root/usr/bin/"
install -Dm644 -t "$root/lib/systemd/system" "$deploy"/systemd/*.service
install -Dm600 -t "$root/etc/wheelfarm" "$deploy"/systemd/*.env
install -m755 -t "$root/DEBIAN" "$deploy"/debian/{postinst,prerm,postrm}

cd "$root"
find etc -type f -printf '/%p\n' | sort >DEBIAN/conffiles
find lib usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums
sed -e "s/@VERSION@/$version/" -e "s/@ARCH@/$arch/" -e "s/@GLIBC@/$glibc/" \
    -e "s/@SIZE@/$(du -sk . | cut -f1)/" "$deploy/debian/control" >DEBIAN/control
dpkg-deb --root-owner-group -Zxz --build . "$out/wheelfarm_${version}_$arch.deb" >/dev/null
