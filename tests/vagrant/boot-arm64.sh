#!/bin/sh
# Usage: boot-arm64.sh VENV
# Boots the box for Apple silicon on the machine that vagrant-qemu would give it, but emulated. Needs root.
# Debian does not package that plugin, so this stands in for it. FUMEHOOD_BOX_DIR keeps the box for next time.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
BOX=fumehood-review-qemu.box

if [ "$1" != --inside ]; then
    work=$(mktemp -d /var/tmp/fumehood-vagrant.XXXXXX)
    trap 'rm -rf --one-file-system "$work"' EXIT
    trap 'exit 1' HUP INT TERM
    box=${FUMEHOOD_BOX_DIR:-$work}/$BOX
    [ -f "$box" ] || sh "$here/../../vagrant/box/build.sh" qemu "$box"
    tar -xf "$box" -C "$work"
    # No route out, and QEMU ends with the checks.
    unshare --net --pid --fork --kill-child sh "$here/boot-arm64.sh" --inside "$(realpath "$1")" "$work"
    echo "The VM passed every check."
    exit
fi
fumehood=$2/bin/fumehood work=$3
export LC_ALL=C.UTF-8
cd "$here/../../vagrant"
. "$here/checks.sh"

step "boot"
ip link set lo up
cp /usr/share/AAVMF/AAVMF_VARS.fd "$work/variables"
qemu-system-aarch64 -machine virt -cpu cortex-a72 -smp 1 -m 2048M -display none -serial "file:$work/console" \
    -drive if=pflash,format=raw,readonly=on,file=/usr/share/AAVMF/AAVMF_CODE.fd \
    -drive "if=pflash,format=raw,file=$work/variables" -drive "if=virtio,format=qcow2,file=$work/box.img" \
    -netdev user,id=net0,hostfwd=tcp:127.0.0.1:50022-:22 -device virtio-net-device,netdev=net0 &
install -m 600 "$(find /usr/share/rubygems-integration -path '*/keys/vagrant' | head -n 1)" "$work/key"
printf '%s\n' 'HostName 127.0.0.1' 'Port 50022' 'User vagrant' "IdentityFile $work/key" 'BatchMode yes' \
    'ConnectTimeout 20' 'StrictHostKeyChecking no' "UserKnownHostsFile $work/hosts" >"$work/ssh-config"
deadline=$(($(date +%s) + 900))
until in_vm true 2>/dev/null; do
    [ "$(date +%s)" -lt $deadline ] || { cat "$work/console" >&2; exit 1; }
    sleep 5
done
[ "$(in_vm uname -m)" = aarch64 ]
rsync -r -e "ssh -F $work/ssh-config" incidents review:

step "fumehood verify"
in_vm fumehood verify incidents/sample.zip
check_the_vm
