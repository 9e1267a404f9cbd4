#!/bin/sh
# Installs the Fumehood that this action is part of. Root owns it, so that no session can change it.
set -eu
umask 022
checkout=$(cd "$(dirname "$0")/../.." && pwd -P)
prefix=${FUMEHOOD_PREFIX:-/opt/fumehood}
as_root() { sh "$checkout/scripts/as-root.sh" "$@"; }

sh "$checkout/scripts/apt-install.sh" libbpf1 python3-venv
# pip builds in the folder that it is given.
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R "$checkout/." "$copy/source"
/usr/bin/python3 -m venv "$copy/tools"
"$copy/tools/bin/pip" --quiet --disable-pip-version-check wheel --wheel-dir "$copy/wheels" "$copy/source"
as_root /usr/bin/python3 -m venv "$prefix"
as_root "$prefix/bin/pip" --quiet --disable-pip-version-check install --no-index --force-reinstall "$copy"/wheels/*.whl

# Only the command: the environment's own Python must not come before the job's.
as_root mkdir -p "$prefix/command"
as_root ln -sf ../bin/fumehood "$prefix/command/"
echo "$prefix/command" >>"$GITHUB_PATH"
