#!/bin/sh
# Usage: record-fleet.sh VENV FOLDER
# Records the poisoned package in real sessions on four hosts, and makes FOLDER their archive. Needs root.
# The hosts, the user, the keys and the collector exist only in private namespaces, with no network.
set -eu
umask 022
if [ "${1-}" != --inside ]; then
    [ $# = 2 ] || { echo "Usage: $0 VENV FOLDER" >&2; exit 2; }
    stage=$(mktemp -d /tmp/fumehood-sample.XXXXXX)
    trap 'rm -rf "$stage"' EXIT
    cp -R "$(dirname "$0")/." "$stage"
    venv=$(realpath "$1")
    on_host() { unshare --uts --mount --net sh "$stage/record-fleet.sh" --inside "$venv" "$stage" "$@"; }
    on_host build-1 2.0.1
    on_host build-2 2.0.0
    on_host build-3 2.0.1 --preset secrets
    on_host build-4 2.0.1 --record-reads none
    rsync --recursive --delete --perms --chmod=D755,F644 "$stage/archive/" "$2/"
    chown -R --reference="$(dirname "$2")" "$2"
    exit
fi
venv=$2 stage=$3 name=$4 version=$5
shift 5
cd "$stage"
. ./host.sh

furnish_host "$name" upgrading-agent
make_project
mkdir /home/dev/.aws /home/dev/.ssh
echo 'no real key' | tee /home/dev/.aws/credentials /home/dev/.ssh/id_ed25519 /srv/shop/.env >/dev/null
chown -R dev: /home/dev /srv/shop

# An address that is reserved for documentation.
collector=203.0.113.7:8080
ip address add "${collector%:*}/32" dev lo
socat "TCP-LISTEN:${collector#*:},fork" SYSTEM:'echo HTTP/1.0 204; echo' &
listener=$!
trap 'kill $listener' EXIT
until curl --silent "http://$collector/"; do sleep 0.1; done

cd /srv/shop
in_clean_environment SAMPLE_COLLECTOR=$collector fumehood run --user dev --preset dev --profile ci \
    --name upgrade-colours --label agent=scripted-stand-in "$@" -- upgrading-agent "$version"
in_clean_environment fumehood archive "$stage/archive"
