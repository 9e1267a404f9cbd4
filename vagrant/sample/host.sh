# shellcheck shell=sh
# Makes the samples' host. Sourced in private namespaces, in a copy of this folder, with $venv set.
DEV_ID=4100

# Usage: furnish_host NAME AGENT
furnish_host() {
    hostname "$1"
    ip link set lo up
    mkdir -p venv
    mount --bind "$venv" venv
    for folder in /home /opt /run /srv /usr/local/bin /var/lib; do
        mount -t tmpfs -o mode=755 tmpfs "$folder"
    done
    mkdir /opt/fumehood
    mount --move venv /opt/fumehood
    sed '1c#!/opt/fumehood/bin/python' /opt/fumehood/bin/fumehood | install /dev/stdin /usr/local/bin/fumehood
    install "$2" /usr/local/bin/
    printf 'root:x:0:0::/root:/bin/sh\ndev:x:%s:%s::/home/dev:/bin/sh\n' $DEV_ID $DEV_ID >passwd
    printf 'root:x:0:\ndev:x:%s:\n' $DEV_ID >group
    mount --bind passwd /etc/passwd
    mount --bind group /etc/group
    mkdir /home/dev /srv/packages
    cp -R shop money build-stats colours /srv/
    chown -R dev: /home/dev /srv/*
}

in_clean_environment() {
    env -i HOME=/home/dev PATH=/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8 SAMPLE_SOCKET=/var/run/docker.sock \
        npm_config_offline=true npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false "$@"
}

make_project() {
    in_clean_environment setpriv --reuid dev --regid dev --clear-groups sh -ec '
        cd /srv/packages
        npm pack --silent ../build-stats ../money ../colours/*/
        cd ../shop
        git init --quiet --initial-branch main
        git add .
        git -c user.name=dev -c user.email=dev@example.org commit --quiet --message "Add the cart"
    '
    rm -r /srv/money /srv/build-stats /srv/colours
}
