#!/bin/sh
# Builds the first release from the git history into $FUMEHOOD_DEV_DIR/releases, once, for tests/upgrades.
set -eu
umask 022
commit=b8c4c06c35085ca2989d5251c8d9ec053b860ac4
target=$FUMEHOOD_DEV_DIR/releases/$(printf %.7s $commit)
[ ! -d "$target" ] || exit 0

checkout=$(cd "$(dirname "$0")/.." && pwd -P)
history() {
    # Root reads a checkout that may be another user's.
    git -c safe.directory="$checkout" -C "$checkout" "$@"
}
if ! history cat-file -e "$commit^{tree}" 2>/dev/null; then
    echo "The upgrade tests need commit $commit, which is not in this checkout's git history." >&2
    echo "In a shallow clone, run 'git fetch --unshallow'. In place of a tarball, use 'git clone'." >&2
    exit 1
fi

echo "Building the first release into $target" >&2
mkdir -p "$FUMEHOOD_DEV_DIR/releases"
draft=$(mktemp -d "$target.XXXXXX")
trap 'rm -rf "$draft"' EXIT
history archive --prefix=source/ -o "$draft/source.tar" $commit
tar -C "$draft" -xf "$draft/source.tar" --no-same-owner --no-same-permissions
# It uses the libraries of the current version, as it would after an upgrade.
"$FUMEHOOD_DEV_DIR/venv/bin/python" -I -m pip --quiet --disable-pip-version-check --no-input \
    install --no-deps --target "$draft/site" "$draft/source" >&2
mv -T "$draft/site" "$target"
