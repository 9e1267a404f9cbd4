#!/bin/sh
# Usage: as-root.sh COMMAND...
set -eu
[ "$(id -u)" != 0 ] || exec "$@"
if ! command -v sudo >/dev/null; then
    echo "This step needs root, and sudo is not installed. Run make as root." >&2
    exit 1
fi
# pip, npm and apt still need the caller's way to the network. By name, so that no password reaches sudo's log.
kept=$(env | grep -Eio '^(FUMEHOOD_\w+|PIP_\w+|NPM_CONFIG_\w+|NODE_EXTRA_CA_CERTS|SSL_CERT_\w+|\w+_proxy)=' | tr -d = | paste -sd, -)
# Without SUDO_UID, fumehood takes root for its caller, as it does when make runs as root.
exec sudo ${kept:+"--preserve-env=$kept"} env -u SUDO_UID PATH="$PATH:/usr/sbin:/sbin" "$@"
