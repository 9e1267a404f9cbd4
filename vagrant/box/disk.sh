#!/bin/sh
# Usage: disk.sh FILE GIB PUBLIC-KEY amd64|arm64
# Writes a bootable raw disk with the provisioned system. build.sh runs it as root, in namespaces of its own.
set -eu
umask 022
disk=$1 gib=$2 key=$3 architecture=$4
vagrant=$(cd "$(dirname "$0")/.." && pwd)
# In sectors. GRUB lies before the root partition: bare on x86-64, and in an EFI partition on arm64.
EFI_START=2048 ROOT_START=32768
case $architecture in
amd64) suite=bookworm grub=grub-pc-bin platform=i386-pc console=ttyS0 ;;
# Debian 12's own kernel cannot attach BPF LSM programs there.
arm64) suite=trixie grub=grub-efi-arm64-bin platform=arm64-efi console=ttyAMA0 ;;
esac
kernel_options="net.ifnames=0 console=tty0 console=$console"
export LC_ALL=C.UTF-8

# The host's own source for an archive, by the label in its Release file.
mirror_of() {
    apt-get indextargets --format '$(REPO_URI)' "Label: $1" | grep -m 1 '^https\?:' || echo "$2"
}

bootstrap() {
    mirror=${FUMEHOOD_MIRROR:-$(mirror_of Debian http://deb.debian.org/debian)}
    security=${FUMEHOOD_SECURITY_MIRROR:-$(mirror_of Debian-Security http://deb.debian.org/debian-security)}
    # The host's ways to the mirror, for the build alone.
    apt-config dump | grep -E '^Acquire::(https?::Proxy|Check-)' >"$work/apt.conf" || true
    mmdebstrap --mode=root --variant=apt --architectures="$architecture" \
        --aptopt="$work/apt.conf" --dpkgopt=force-unsafe-io \
        --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
        --include="ca-certificates,dbus,e2fsprogs,$grub,grub2-common,ifupdown,iproute2,isc-dhcp-client" \
        --include=libpam-systemd,openssh-server,procps,rsync,sudo,systemd-sysv,systemd-timesyncd,udev,zstd \
        "$suite" "$root" "deb $mirror $suite main" "deb $security $suite-security main"
}

provision() {
    mkdir -p "$root/usr/src/fumehood"
    rsync -r --copy-links --exclude-from="$vagrant/source.exclude" "$vagrant/../" "$root/usr/src/fumehood"
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
    install "$vagrant/provision.sh" "$root/tmp/"
    # pip trusts whom the host trusts, for the build alone.
    unshare --mount sh -ec '
        mount -t proc proc "$1/proc"
        mount --bind -o ro "${PIP_CERT:-$2}" "$1$2"
        PIP_CERT=$2 HOME=/root chroot "$1" /tmp/provision.sh
    ' - "$root" /etc/ssl/certs/ca-certificates.crt
    chroot "$root" apt-get clean
    rm "$root/usr/sbin/policy-rc.d" "$root/tmp/provision.sh"
    rm "$root/etc/apt/apt.conf.d/99mmdebstrap" "$root/etc/dpkg/dpkg.cfg.d/99mmdebstrap"
    rm -r "$root"/var/lib/apt/lists/*
}

admit_vagrant() {
    chroot "$root" useradd --create-home --shell /bin/bash vagrant
    install -D -m 600 "$key" "$root/home/vagrant/.ssh/authorized_keys"
    chroot "$root" chown -R vagrant: /home/vagrant
    echo 'vagrant ALL=(ALL:ALL) NOPASSWD: ALL' | install -m 440 /dev/stdin "$root/etc/sudoers.d/vagrant"
}

# Each VM makes its own machine id and host key, and keeps no name of the host that built it.
give_identity() {
    echo review >"$root/etc/hostname"
    printf '127.0.0.1 localhost\n127.0.1.1 review\n::1 localhost\n' >"$root/etc/hosts"
    printf 'auto eth0\niface eth0 inet dhcp\n' >"$root/etc/network/interfaces.d/eth0"
    echo LANG=C.UTF-8 >"$root/etc/default/locale"
    : >"$root/etc/resolv.conf"
    : >"$root/etc/machine-id"
    rm -f "$root"/etc/ssh/ssh_host_* "$root/var/lib/dbus/machine-id"
    mkdir -p "$root/etc/systemd/system/ssh.service.d"
    printf '%s\n' '[Service]' 'ExecStartPre=' 'ExecStartPre=/usr/bin/ssh-keygen -A' 'TimeoutStartSec=600' \
        >"$root/etc/systemd/system/ssh.service.d/host-keys.conf"
}

# grub-install wants a block device. These steps are what it would do, and need none.
make_bootable() {
    echo 'LABEL=review / ext4 errors=remount-ro 0 1' >"$root/etc/fstab"
    printf 'GRUB_TIMEOUT=0\nGRUB_TERMINAL=console\nGRUB_CMDLINE_LINUX="%s"\nGRUB_CMDLINE_LINUX_DEFAULT=quiet\n' \
        "$kernel_options" >"$root/etc/default/grub"
    mkdir -p "$root/boot/grub"
    cp -R "$root/usr/lib/grub/$platform" "$root/boot/grub/"
    printf 'linux /vmlinuz root=LABEL=review ro quiet %s\ninitrd /initrd.img\nboot\n' "$kernel_options" \
        >"$root/boot/grub/grub.cfg"
    chroot "$root" grub-mkimage -O $platform -p '(hd0,msdos1)/boot/grub' -o /boot/grub/core.img \
        part_msdos ext2 $([ $platform != i386-pc ] || echo biosdisk)
}

write_disk() {
    truncate -s "${gib}G" "$disk"
    echo "start=$ROOT_START, type=linux, bootable" | sfdisk --quiet "$disk"
    # The box's own mke2fs.conf keeps out features that its kernel and GRUB do not know.
    MKE2FS_CONFIG=$root/etc/mke2fs.conf mke2fs -q -t ext4 -L review -d "$root" \
        -E "offset=$((ROOT_START * 512))" "$disk" "$(((gib << 20) - ROOT_START / 2))k"
    if [ $platform = i386-pc ]; then
        dd if="$root/boot/grub/i386-pc/boot.img" of="$disk" bs=440 count=1 conv=notrunc status=none
        dd if="$root/boot/grub/core.img" of="$disk" bs=512 seek=1 conv=notrunc status=none
    else
        sectors=$((ROOT_START - EFI_START)) efi=$disk@@$((EFI_START * 512))
        echo "start=$EFI_START, size=$sectors, type=uefi" | sfdisk --quiet --append "$disk"
        mformat -i "$efi" -T $sectors ::
        mmd -i "$efi" ::EFI ::EFI/BOOT
        mcopy -i "$efi" "$root/boot/grub/core.img" ::EFI/BOOT/BOOTAA64.EFI
    fi
}

# Not beside the disk: a home folder's mount often forbids devices, which a chroot needs.
work=$(mktemp -d /var/tmp/fumehood-box.XXXXXX)
chmod 755 "$work"
root=$work/root
trap 'rm -rf --one-file-system "$work"' EXIT
trap 'exit 1' HUP INT TERM
bootstrap
provision
admit_vagrant
give_identity
make_bootable
write_disk
