#!/bin/sh
# Usage: install.sh checkout | install.sh tools PACKAGE...
# Fills $FUMEHOOD_DEV_DIR/venv, as root.
set -eu
# Tests run it as an ordinary user too. So does Debian's Python, unlike one in root's home folder.
umask 022
venv=$FUMEHOOD_DEV_DIR/venv
copy=$FUMEHOOD_DEV_DIR/copy-of-checkout

pip() {
    "$venv/bin/python" -I -m pip --quiet --disable-pip-version-check --no-input "$@" >&2
}

make_venv() {
    if ! /usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "/usr/bin/python3 is older than 3.11. Use Debian 12, Ubuntu 24.04 or later." >&2
        exit 1
    fi
    # This also fails for a venv that was left half made, or made by a Python since upgraded.
    "$venv/bin/python" -I -c 'import pip' 2>/dev/null || /usr/bin/python3 -m venv --clear "$venv"
}

# The copy has no stale build products, any user can read it, root's caches stay out of the checkout,
# and editing the checkout does not disturb a run.
copy_checkout() {
    checkout=$(cd "$(dirname "$0")/.." && pwd -P)
    case $(realpath -m "$copy")/ in "$checkout"/*)
        echo "FUMEHOOD_DEV_DIR and the checkout overlap. Set it to a folder elsewhere." >&2
        exit 1
    esac
    rm -rf "$copy"
    mkdir "$copy"
    tar -C "$checkout" -c --mode=a+rX,go-w \
        --exclude=./.git --exclude=./.venv --exclude=./build --exclude=./dist \
        --exclude='.*_cache' --exclude=.hypothesis --exclude=__pycache__ --exclude='*.egg-info' \
        --exclude='*.bpf.o' . | tar -C "$copy" -x --no-same-owner
}

case $1 in
checkout)
    echo "Installing this checkout into $venv" >&2
    make_venv
    copy_checkout
    # pip replaces a project that is given as a folder, even at the same version.
    pip install "$copy"
    rm -rf "$copy/build" "$copy"/*.egg-info
    ;;
tools)
    shift
    pip install "$@"
    ;;
esac
