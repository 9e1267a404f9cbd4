#!/bin/sh
# Usage: build.sh libvirt|virtualbox|qemu FILE
# Builds the reviewers' box from Debian's packages, on Debian or Ubuntu. Gets root through sudo.
# The box for qemu is for arm64, as on Apple silicon. The others are for x86-64.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
scripts=$here/../../scripts
DISK_GIB=16

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

case $#:${1-} in
2:libvirt | 2:virtualbox) architecture=amd64 ;;
2:qemu) architecture=arm64 ;;
*) fail "Usage: $0 libvirt|virtualbox|qemu FILE" ;;
esac
provider=$1 box=$2
host=$(dpkg --print-architecture 2>/dev/null) ||
    fail "The box can be built only on Debian or Ubuntu." \
        "Run 'sh vagrant/box/build.sh $provider FILE' there and copy FILE to $box, or set FUMEHOOD_BOX to another Debian box."
[ ! -d "$box" ] || fail "$box is a folder." "Name the file to write."
# Vagrant logs in with this published key once, and replaces it.
key=$(find /usr/share/rubygems-integration /usr/share/vagrant /opt/vagrant -name vagrant.pub 2>/dev/null | head -n 1)
[ -n "$key" ] || fail "Vagrant's public key was not found." "Install Vagrant first: sudo apt install vagrant"
sh "$scripts/apt-install.sh" debian-archive-keyring e2fsprogs fdisk mmdebstrap mtools qemu-utils rsync
if [ "$host" != $architecture ]; then
    sh "$scripts/apt-install.sh" arch-test qemu-user-static
    arch-test $architecture >/dev/null ||
        fail "This host cannot run programs for $architecture yet." "Run: sudo /usr/lib/systemd/systemd-binfmt"
fi

mkdir -p "$(dirname "$box")"
work=$(mktemp -d "$(realpath "$box").XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
mkdir "$work/box"
# The chroot's mounts and processes end with these namespaces, however the build ends.
sh "$scripts/as-root.sh" unshare --mount --pid --fork --kill-child --mount-proc \
    sh "$here/disk.sh" "$work/disk.raw" "$DISK_GIB" "$key" $architecture

echo "Packing $box" >&2
case $provider in
libvirt | qemu)
    qemu-img convert -f raw -O qcow2 "$work/disk.raw" "$work/box/box.img"
    echo "{\"provider\": \"libvirt\", \"format\": \"qcow2\", \"virtual_size\": $DISK_GIB}" >"$work/box/metadata.json"
    ;;
virtualbox)
    qemu-img convert -f raw -O vmdk -o subformat=streamOptimized "$work/disk.raw" "$work/box/disk.vmdk"
    sed "s/@CAPACITY@/$((DISK_GIB << 30))/" "$here/virtualbox.ovf" >"$work/box/box.ovf"
    echo '{"provider": "virtualbox"}' >"$work/box/metadata.json"
    ;;
esac
(cd "$work/box" && tar -cf ../whole.box -- *)
mv "$work/whole.box" "$box"
