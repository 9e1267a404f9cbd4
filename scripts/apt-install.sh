#!/bin/sh
# Usage: apt-install.sh PACKAGE...
# Needs neither root nor the network when nothing is missing.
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

apt_get() {
    sh "$(dirname "$0")/as-root.sh" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 "$@" >&2
}
echo "Installing with apt:$missing" >&2
# One unreachable source fails the update, though the others may have all that is needed.
apt_get update || true
apt_get install -y --no-install-recommends $missing
