#!/bin/sh
# Usage: private-libvirt.sh FOLDER COMMAND...
# Runs COMMAND, as root, beside a libvirtd of its own, whose files all go into FOLDER.
# Its bridge, firewall rules, mounts and processes are in namespaces that end with COMMAND.
set -eu
if [ "$1" != --inside ]; then
    exec unshare --mount --net --pid --fork --kill-child --mount-proc sh "$0" --inside "$@"
fi
folder=$2
shift 2

# This also hides the host's cgroups from libvirtd.
mount -t sysfs -o ro sysfs /sys
mount -t tmpfs -o mode=755 tmpfs /run
ip link set lo up
for path in /etc /var/cache /var/lib /var/log; do
    mkdir -p "$folder/upper$path" "$folder/work$path"
    mount -t overlay -o "lowerdir=$path,upperdir=$folder/upper$path,workdir=$folder/work$path" overlay "$path"
done
# A host's own VMs, networks and pools stay out of sight.
for path in /etc/libvirt /var/lib/libvirt; do
    mkdir -p "$path" "$folder/own$path"
    mount --bind "$folder/own$path" "$path"
done

getent passwd libvirt-qemu >/dev/null || useradd --system --user-group libvirt-qemu
printf '%s\n' 'auth_unix_rw = "none"' 'auth_unix_ro = "none"' >/etc/libvirt/libvirtd.conf
printf '%s\n' 'security_driver = "none"' 'stdio_handler = "file"' 'cgroup_controllers = []' 'namespaces = []' \
    >/etc/libvirt/qemu.conf
mkdir -p /var/log/libvirt
libvirtd --daemon
"$@"
