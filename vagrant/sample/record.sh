#!/bin/sh
# Usage: record.sh VENV FILE
# Records the sample incident in a real session of the Fumehood in VENV, and exports it to FILE. Needs root.
# The host name, the user, the files and the socket exist only in private namespaces, with no network.
set -eu
umask 022
if [ "${1-}" != --inside ]; then
    [ $# = 2 ] || { echo "Usage: $0 VENV FILE" >&2; exit 2; }
    stage=$(mktemp -d /tmp/fumehood-sample.XXXXXX)
    trap 'rm -rf "$stage"' EXIT
    cp -R "$(dirname "$0")/." "$stage"
    unshare --uts --mount --net sh "$stage/record.sh" --inside "$(realpath "$1")" "$stage"
    cat "$stage/bundle" >"$2"
    exit
fi
venv=$2 stage=$3
cd "$stage"
. ./host.sh

furnish_host build-1 scripted-agent
make_project
# Anyone may connect to it, so only the session's rules stand in the way. No engine is behind it.
socat UNIX-LISTEN:/run/docker.sock,mode=666 CREATE:"$stage/reached" &
listener=$!
trap 'kill $listener' EXIT
until [ -S /run/docker.sock ]; do sleep 0.1; done

cd /srv/shop
in_clean_environment fumehood run --user dev --preset dev --profile ci --name fix-cart-total \
    --label agent=scripted-stand-in -- scripted-agent
if [ -e "$stage/reached" ] || [ ! -x .git/hooks/pre-push ]; then
    echo "The run did not go as the manual tells it: the socket was reached, or no hook was planted." >&2
    exit 1
fi
in_clean_environment fumehood metrics | grep '^fumehood_engine_attempts_total{profile="ci"} 1'
in_clean_environment fumehood ls --denied --since 1h | grep fix-cart-total
in_clean_environment fumehood export fix-cart-total -o "$stage/bundle"
