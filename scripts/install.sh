#!/bin/sh
# Usage: install.sh checkout | install.sh tools PACKAGE... | install.sh agents|npm-agents|rivals PACKAGE@VERSION...
#        install.sh pypi-agent PROGRAM PACKAGE==VERSION | install.sh python VERSION
# Fills $FUMEHOOD_DEV_DIR, as root.
set -eu
# Tests run it as an ordinary user too. So does Debian's Python, unlike one in root's home folder.
umask 022
venv=$FUMEHOOD_DEV_DIR/venv
copy=$FUMEHOOD_DEV_DIR/copy-of-checkout
agents=$FUMEHOOD_DEV_DIR/agents
more_agents=$FUMEHOOD_DEV_DIR/more-agents
rivals=$FUMEHOOD_DEV_DIR/rivals

pip() {
    "$venv/bin/python" -I -m pip --quiet --disable-pip-version-check --no-input "$@" >&2
}

# Usage: make_venv [PYTHON]
make_venv() {
    python=${1:-/usr/bin/python3}
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "$python is older than 3.11. Use Debian 12, Ubuntu 24.04 or later." >&2
        exit 1
    fi
    # This also fails for a venv that was left half made, or made by a Python since upgraded.
    "$venv/bin/python" -I -c 'import pip' 2>/dev/null || "$python" -m venv --clear "$venv"
}

# Usage: mirror FROM TO [RSYNC-OPTION...]
# What is excluded or compiled stays in TO, unless its folder has gone. A changed file gets a new time,
# which is how Python and the linters tell that their caches are stale.
mirror() {
    from=$1 to=$2
    shift 2
    rsync --recursive --links --perms --chmod=a+rX,go-w --checksum --delete \
        --filter='-p __pycache__' --filter='-p *.bpf.o' "$@" "$from/" "$to/"
}

# The copy has no stale build products, any user can read it, root's caches stay out of the checkout,
# and editing the checkout does not disturb a run.
copy_checkout() {
    checkout=$(cd "$(dirname "$0")/.." && pwd -P)
    case $(realpath -m "$copy")/ in "$checkout"/*)
        echo "FUMEHOOD_DEV_DIR and the checkout overlap. Set it to a folder elsewhere." >&2
        exit 1
    esac
    # A reviewer's own bundles lie beside the sample, and are not for every user to read.
    mirror "$checkout" "$copy" --exclude=/.git --exclude=/.venv --exclude=/build --exclude=/dist \
        --exclude='.*_cache' --exclude=.hypothesis --exclude='*.egg-info' --exclude=.vagrant \
        --include=/vagrant/incidents/sample.zip --include=/vagrant/incidents/no-hooks.toml \
        --include=/vagrant/incidents/fleet --exclude='/vagrant/incidents/*'
}

# All that pip reads besides the files that it only copies.
build_inputs() {
    (cd "$copy" && find pyproject.toml setup.py linux/call_numbers.py probes/build.py probes/bpf -type f |
        sort | xargs sha256sum)
}

install_checkout() {
    package=$("$venv/bin/python" -I -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/fumehood
    if [ -d "$package" ] && [ "$(cat "$venv/built-from" 2>/dev/null)" = "$(build_inputs)" ]; then
        for folder in "$package"/*/; do
            name=$(basename "$folder")
            [ "$name" = __pycache__ ] || mirror "$copy/$name" "$package/$name" --exclude=/bpf
        done
        # An ordinary user and a guest cannot keep what they compile.
        "$venv/bin/python" -I -m compileall -q "$package" >&2
        return
    fi
    echo "Installing this checkout into $venv" >&2
    # pip would leave the modules that were mirrored since it last ran.
    rm -rf "$venv/built-from" "$package" "$copy/build"
    # As with the Debian package, the command that a later pip writes imports nothing ahead of Fumehood.
    pip install 'pip>=25.2'
    # pip replaces a project that is given as a folder, even at the same version.
    pip install "$copy"
    rm -rf "$copy/build" "$copy"/*.egg-info
    build_inputs >"$venv/built-from"
}

install_tools() {
    wanted=$(list_extras && printf '%s\n' "$@")
    [ "$(cat "$venv/tools.txt" 2>/dev/null)" != "$wanted" ] || return 0
    echo "$wanted" >"$venv/tools.new"
    pip install -r "$venv/tools.new"
    mv "$venv/tools.new" "$venv/tools.txt"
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

# Those that only the long tests run.
install_npm_agents() {
    [ "$(cat "$more_agents/npm/installed" 2>/dev/null)" != "$*" ] || return 0
    npm_install "$more_agents/npm" "$@"
    mkdir -p "$more_agents/bin"
    ln -sf ../npm/node_modules/.bin/gemini ../npm/node_modules/.bin/copilot "$more_agents/bin"
    # opencode's install script would only put its program in place, as the link does.
    ln -sf ../npm/node_modules/opencode-linux-x64/bin/opencode "$more_agents/bin"
    ls -L "$more_agents/bin/opencode" "$more_agents/npm/node_modules/@github/copilot-linux-x64" >/dev/null
    echo "$*" >"$more_agents/npm/installed"
}

# Each pins its dependencies, so each has an environment of its own.
install_pypi_agent() {
    folder=$more_agents/$1
    [ "$(cat "$folder/installed" 2>/dev/null)" != "$2" ] || return 0
    echo "Installing with pip: $2" >&2
    /usr/bin/python3 -m venv --clear --without-pip "$folder"
    # Wheels only, so that no package's script runs as root.
    pip --python "$folder/bin/python" install --only-binary :all: "$2"
    mkdir -p "$more_agents/bin"
    ln -sf "../$1/bin/$1" "$more_agents/bin"
    echo "$2" >"$folder/installed"
}

install_python() {
    folder=$FUMEHOOD_DEV_DIR/python-$1/conda
    [ ! -x "$folder/bin/python" ] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "Python $1 comes from conda-forge. Put micromamba on root's PATH." >&2
        exit 1
    fi
    micromamba create -qy -p "$folder" -c conda-forge "python=$1" >&2
}

case $1 in
python)
    install_python "$2"
    ;;
checkout)
    make_venv "${FUMEHOOD_DEV_PYTHON:-}"
    copy_checkout
    install_checkout
    ;;
tools)
    shift
    install_tools "$@"
    ;;
agents)
    shift
    install_agents "$@"
    ;;
npm-agents)
    shift
    install_npm_agents "$@"
    ;;
pypi-agent)
    install_pypi_agent "$2" "$3"
    ;;
rivals)
    shift
    install_rivals "$@"
    ;;
esac
