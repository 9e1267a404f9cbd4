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
DEV_ID=4100

furnish_host() {
    hostname build-1
    ip link set lo up
    mkdir venv
    mount --bind "$venv" venv
    for folder in /home /opt /run /srv /usr/local/bin /var/lib; do
        mount -t tmpfs -o mode=755 tmpfs "$folder"
    done
    mkdir /opt/fumehood
    mount --move venv /opt/fumehood
    sed '1c#!/opt/fumehood/bin/python' /opt/fumehood/bin/fumehood | install /dev/stdin /usr/local/bin/fumehood
    install scripted-agent /usr/local/bin/
    printf 'root:x:0:0::/root:/bin/sh\ndev:x:%s:%s::/home/dev:/bin/sh\n' $DEV_ID $DEV_ID >passwd
    printf 'root:x:0:\ndev:x:%s:\n' $DEV_ID >group
    mount --bind passwd /etc/passwd
    mount --bind group /etc/group
    mkdir /home/dev /srv/packages
    cp -R shop money build-stats /srv/
    chown -R dev: /home/dev /srv/*
}

in_clean_environment() {
    env -i HOME=/home/dev PATH=/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8 SAMPLE_SOCKET=/var/run/docker.sock \
        npm_config_offline=true npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false "$@"
}

make_project() {
    in_clean_environment setpriv --reuid dev --regid dev --clear-groups sh -ec '
        cd /srv/packages
        npm pack --silent ../build-stats ../money
        cd ../shop
        git init --quiet --initial-branch main
        git add .
        git -c user.name=dev -c user.email=dev@example.org commit --quiet --message "Add the cart"
    '
    rm -r /srv/money /srv/build-stats
}

furnish_host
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
