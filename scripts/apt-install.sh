#!/bin/sh
# Usage: apt-install.sh PACKAGE...
# Needs neither root nor the network when nothing is missing. Starts no service.
set -eu
if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu, so nothing is installed. Needed, by Debian's names: $*" >&2
    exit 0
fi
missing=
for package; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

as_root() {
    sh "$(dirname "$0")/as-root.sh" "$@"
}

apt_get() {
    as_root env DEBIAN_FRONTEND=noninteractive FUMEHOOD_START_NO_SERVICE=1 \
        apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 "$@" >&2
}

# Packages ask this file before they start a service. A host's own stands. Ours answers only to the variable
# above, so it does no harm if this script is killed before it can remove it.
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
    trap 'as_root rm -f $policy' EXIT
    trap 'exit 130' HUP INT TERM
    as_root sh -c 'printf "%s\n" "#!/bin/sh" "$2" >"$1" && chmod 755 "$1"' sh $policy \
        '[ -z "${FUMEHOOD_START_NO_SERVICE:-}" ] || exit 101'
fi

echo "Installing with apt:$missing" >&2
# One unreachable source fails the update, though the others may have all that is needed.
apt_get update || true
apt_get install -y --no-install-recommends $missing
# From the next boot on, they would run and listen.
for server in postgresql prometheus; do
    case "$missing " in *" $server "*) as_root /usr/sbin/update-rc.d $server disable >&2 ;; esac
done
