#!/bin/sh
# Usage: build-deb.sh FOLDER [amd64|arm64]
# Builds the package there, for this machine's version of Python, and by default its processor. It needs no root.
set -eu
umask 022
architecture=${2:-$(dpkg --print-architecture)}
case $architecture in
amd64) machine=x86_64 ;;
arm64) machine=aarch64 ;;
*) echo "There is no package for $architecture. Choose amd64 or arm64." >&2 && exit 2 ;;
esac
checkout=$(cd "$(dirname "$0")/.." && pwd -P)
mkdir -p "$1"
output=$(cd "$1" && pwd -P)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
top=$work/top
venv=/usr/lib/fumehood

# From a copy, since a build leaves files beside its sources.
rsync --archive --exclude=/.git --exclude=/.venv --exclude=/build --exclude=/dist --exclude='*.egg-info' \
    --exclude='*.bpf.o' --exclude=__pycache__ --exclude=/vagrant "$checkout/" "$work/source/"
/usr/bin/python3 -m venv "$work/tools"
/usr/bin/python3 -m venv --without-pip "$top$venv"
site=$("$top$venv/bin/python" -I -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
pip() { "$work/tools/bin/pip" --quiet --disable-pip-version-check "$@"; }
pip wheel --no-deps --wheel-dir "$work" "$work/source"
wheel=$(echo "$work"/fumehood-*.whl)[otlp,query,s3]
# DuckDB 2 dies with SIGILL on the older processors that many virtual machines show.
duckdb='duckdb<2'
pip install --no-compile --target "$site" "$wheel" "$duckdb"

# -I, so that no variable of a user's decides what root imports.
cat >"$top$venv/bin/fumehood" <<END
#!$venv/bin/python -I
import sys
from fumehood.cli.main import main
sys.exit(main())
END
chmod 755 "$top$venv/bin/fumehood"
mkdir -p "$top/usr/bin" "$top/lib/systemd/system" "$top/usr/share/doc/fumehood" "$top/DEBIAN"
ln -s ../lib/fumehood/bin/fumehood "$top/usr/bin/fumehood"
for unit in "$checkout"/deploy/systemd/fumehood*; do
    sed 's,/usr/local/bin/fumehood,/usr/bin/fumehood,' "$unit" >"$top/lib/systemd/system/$(basename "$unit")"
done
cp "$checkout/LICENSE" "$top/usr/share/doc/fumehood/copyright"
cp -r "$checkout/README.md" "$checkout/docs" "$checkout/deploy" "$top/usr/share/doc/fumehood/"

"$top$venv/bin/python" -IB "$checkout/scripts/generate_man_pages.py" "$top/usr/share/man"
gzip -9n "$top"/usr/share/man/man*/*
for script in bash-completion/completions/fumehood zsh/vendor-completions/_fumehood fish/vendor_completions.d/fumehood.fish; do
    mkdir -p "$top/usr/share/${script%/*}"
    "$top$venv/bin/python" -IB "$top$venv/bin/fumehood" completion "${script%%[-/]*}" >"$top/usr/share/$script"
done

# Only now, since the steps above ran the libraries.
if [ "$machine" != "$(uname -m)" ]; then
    rm -rf "$site"
    pip install --no-compile --target "$site" --only-binary :all: --platform "manylinux2014_$machine" \
        --platform "manylinux_2_28_$machine" --platform "manylinux_2_34_$machine" "$wheel" "$duckdb"
fi
# These name the folders of the build.
rm -rf "$site/bin" "$site"/fumehood-*.dist-info/direct_url.json "$top$venv"/bin/[Aa]ctivate*
sed -i '/^command = /d' "$top$venv/pyvenv.cfg"
# By hash, and never checked: dpkg alone replaces these files, and Python then writes none that it would not remove.
/usr/bin/python3 -m compileall -q -j0 --invalidation-mode unchecked-hash -s "$top" -p / "$site"
chmod -R a+rX,go-w "$top"

version=$("$top$venv/bin/python" -IB -c 'from fumehood.base.version import VERSION; print(VERSION)')
minor=$(/usr/bin/python3 -c 'import sys; print(sys.version_info[1])')
sed -e "s/@VERSION@/$version/; s/@ARCHITECTURE@/$architecture/; s/@SIZE@/$(du -sk "$top" | cut -f1)/" \
    -e "s/@PYTHON@/3.$minor/; s/@NEXT_PYTHON@/3.$((minor + 1))/" "$checkout/deploy/debian/control" >"$top/DEBIAN/control"
install -m 755 "$checkout"/deploy/debian/p* "$top/DEBIAN/"
dpkg-deb --root-owner-group -Zzstd --build "$top" "$output"
