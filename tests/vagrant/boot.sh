#!/bin/sh
# Usage: boot.sh VENV
# Does what a reviewer does, with Debian's Vagrant and libvirt under emulation, and checks each step. Needs root.
# The VM's answers are compared with those of the Fumehood in VENV. FUMEHOOD_BOX_DIR keeps the box for next time.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
BOX=fumehood-review-libvirt.box

if [ "$1" != --inside ]; then
    work=$(mktemp -d /var/tmp/fumehood-vagrant.XXXXXX)
    trap 'rm -rf --one-file-system "$work"' EXIT
    trap 'exit 1' HUP INT TERM
    chmod 755 "$work"
    export FUMEHOOD_BOX_DIR="${FUMEHOOD_BOX_DIR:-$work}"
    # `vagrant up` would build it, but has no network where it runs below.
    [ -f "$FUMEHOOD_BOX_DIR/$BOX" ] || sh "$here/../../vagrant/box/build.sh" libvirt "$FUMEHOOD_BOX_DIR/$BOX"
    rsync -a --exclude=.git --exclude=.vagrant "$here/../../" "$work/checkout"
    sh "$here/private-libvirt.sh" "$work/libvirt" sh "$here/boot.sh" --inside "$(realpath "$1")" "$work"
    echo "The VM passed every check."
    exit
fi
fumehood=$2/bin/fumehood work=$3
export HOME="$work" VAGRANT_HOME="$work/vagrant-home" VAGRANT_CHECKPOINT_DISABLE=1 VAGRANT_DEFAULT_PROVIDER=libvirt
export FUMEHOOD_VM_DRIVER=qemu FUMEHOOD_VM_CPUS=1 LC_ALL=C.UTF-8
cd "$work/checkout/vagrant"

. "$here/checks.sh"

step "vagrant up"
vagrant validate
vagrant up --no-tty
vagrant ssh-config >"$work/ssh-config"

step "fumehood verify"
vagrant ssh --no-tty -c 'fumehood verify incidents/sample.zip' </dev/null
check_the_vm

step "vagrant rsync brings a new incident, and keeps the VM's own files"
in_vm touch incidents/notes.txt
cp incidents/sample.zip "incidents/another one.zip"
vagrant rsync
in_vm 'fumehood verify "incidents/another one.zip" && test -e incidents/notes.txt'
[ ! -e incidents/notes.txt ]

# Stands in for a box from elsewhere, which may boot without BPF LSM.
step "FUMEHOOD_BOX: provisioning turns BPF LSM back on"
in_vm "sudo sed -i 's/quiet/quiet lsm=landlock,yama/' /boot/grub/grub.cfg /etc/default/grub"
vagrant reload --no-tty
vagrant ssh-config >"$work/ssh-config"
in_vm '! grep -w bpf /sys/kernel/security/lsm'
FUMEHOOD_BOX=fumehood-review vagrant provision --no-tty
in_vm grep -w bpf /sys/kernel/security/lsm

step "vagrant destroy"
vagrant destroy --force
