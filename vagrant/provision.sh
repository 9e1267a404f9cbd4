#!/bin/sh
# Makes a Debian system the reviewers' VM. Runs as root, in the VM or in the chroot that becomes the box.
# With nothing to do, it needs no network.
set -eu
umask 022
source=/usr/src/fumehood
venv=/opt/fumehood

install_packages() {
    flavour=$(dpkg --print-architecture)
    case $(echo /boot/vmlinuz-*) in *-cloud-*) flavour=cloud-$flavour ;; esac
    # BCC needs the running kernel's headers, and Debian keeps only recent ones: so take the newest of both.
    set -- "linux-image-$flavour" "linux-headers-$flavour" bpfcc-tools git jq less libbpf1 python3-venv
    if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed)" != $# ]; then
        apt-get -qq update
        DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 \
            install --no-install-recommends "$@"
    fi
}

install_fumehood() {
    digest=$(cd "$source" && find . -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
    [ "$digest" != "$(cat "$venv/source.sha256" 2>/dev/null)" ] || return 0
    echo "Installing Fumehood into $venv"
    # pip builds in the folder that it is given, which would change the digest.
    copy=$(mktemp -d -p /var/tmp)
    trap 'rm -rf "$copy"' EXIT
    cp -R "$source/." "$copy"
    [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
    # DuckDB 2 dies with SIGILL on an older processor, as an emulator may show.
    XDG_CACHE_HOME=$copy/.cache TMPDIR=/var/tmp \
        "$venv/bin/pip" --quiet --disable-pip-version-check --no-input install "${copy}[query]" 'duckdb<2'
    ln -sf "$venv/bin/fumehood" /usr/local/bin/
    echo "$digest" >"$venv/source.sha256"
}

# Debian's kernels start with it, unless the box's maker gave a list of their own.
turn_on_bpf_lsm() {
    ! ischroot || return 0
    active=$(cat /sys/kernel/security/lsm)
    case ,$active, in *,bpf,*) return 0 ;; esac
    if ! command -v update-grub >/dev/null; then
        echo "This box boots without GRUB. Add lsm=$active,bpf to its kernel's command line." >&2
        return 0
    fi
    mkdir -p /etc/default/grub.d
    # The last lsm= counts, and this variable's words come last.
    echo "GRUB_CMDLINE_LINUX_DEFAULT=\"\$GRUB_CMDLINE_LINUX_DEFAULT lsm=$active,bpf\"" \
        >/etc/default/grub.d/zz-fumehood.cfg
    update-grub
    echo "BPF LSM will be on from the next boot."
}

if command -v python3 >/dev/null && python3 -c 'import sys; sys.exit(sys.version_info >= (3, 11))'; then
    echo "This box's Python is older than 3.11. Set FUMEHOOD_BOX to a box of Debian 12 or later." >&2
    exit 1
fi
install_packages
install_fumehood
turn_on_bpf_lsm
