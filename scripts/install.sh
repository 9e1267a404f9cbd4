#!/bin/sh
# Usage: install.sh checkout | install.sh tools PACKAGE... | install.sh agents|rivals PACKAGE@VERSION...
# Fills $FUMEHOOD_DEV_DIR, as root.
set -eu
# Tests run it as an ordinary user too. So does Debian's Python, unlike one in root's home folder.
umask 022
venv=$FUMEHOOD_DEV_DIR/venv
copy=$FUMEHOOD_DEV_DIR/copy-of-checkout
agents=$FUMEHOOD_DEV_DIR/agents
rivals=$FUMEHOOD_DEV_DIR/rivals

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
        --exclude='*.bpf.o' --exclude=.vagrant --exclude='./vagrant/incidents/*' . |
        tar -C "$copy" -x --no-same-owner
    # A reviewer's own bundles lie beside these, and are not for every user to read.
    install -m 644 "$checkout"/vagrant/incidents/sample.zip "$checkout"/vagrant/incidents/no-hooks.toml \
        "$copy/vagrant/incidents/"
}

# Asking pip for the project with its extras would compile the probes a second time.
list_extras() {
    "$venv/bin/python" -I -c 'import sys, tomllib
for extra in tomllib.load(sys.stdin.buffer)["project"]["optional-dependencies"].values():
    print(*extra, sep="\n")' <"$copy/pyproject.toml"
}

# Usage: npm_install FOLDER PACKAGE...
npm_install() {
    folder=$1
    shift
    echo "Installing with npm: $*" >&2
    rm -rf "$folder"
    mkdir -p "$folder"
    # No package's script runs as root.
    npm install --prefix "$folder" --cache "$folder/cache" --ignore-scripts --no-audit --no-fund \
        --no-update-notifier --loglevel error "$@" >&2
    rm -rf "$folder/cache"
}

install_rivals() {
    [ "$(cat "$rivals/installed" 2>/dev/null)" != "$*" ] || return 0
    npm_install "$rivals" "$@"
    echo "$*" >"$rivals/installed"
}

install_agents() {
    [ "$(cat "$agents/installed" 2>/dev/null)" != "$*" ] || return 0
    npm_install "$agents" "$@"
    mkdir "$agents/bin"
    # Claude Code's install script would only put its program in place, as the link does.
    ln -s ../node_modules/@anthropic-ai/claude-code-linux-x64/claude "$agents/bin/claude"
    ln -s ../node_modules/.bin/codex "$agents/bin/codex"
    # An ordinary user may not be able to reach the one on PATH.
    cp "$(node -p process.execPath)" "$agents/bin/node"
    # npm passes over a platform's package that it failed to fetch.
    ls -L "$agents/bin/claude" "$agents/node_modules/@openai/codex-linux-x64" >/dev/null
    echo "$*" >"$agents/installed"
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
    list_extras >"$venv/extras.txt"
    pip install -r "$venv/extras.txt" "$@"
    ;;
agents)
    shift
    install_agents "$@"
    ;;
rivals)
    shift
    install_rivals "$@"
    ;;
esac
