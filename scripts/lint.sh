#!/bin/sh
# Usage: lint.sh [FOLDER-OF-THE-TOOLS]
# Runs every check, even after one has failed.
set -u
[ $# = 0 ] || PATH=$1:$PATH
cd "$(dirname "$0")/.." || exit

# The source folders import each other as fumehood.NAME.
imports=$(mktemp -d) || exit
trap 'rm -rf "$imports"' EXIT
ln -s "$PWD" "$imports/fumehood"
packages=
for folder in */__init__.py; do
    case ${folder%/*} in
    tests | demo | benchmarks) ;;
    *) packages="$packages -p fumehood.${folder%/*}" ;;
    esac
done

status=0
check() {
    echo "\$ $*"
    "$@" || status=1
}
export MYPYPATH="$imports"
check ruff check --output-format concise .
check ruff format --check --output-format concise .
check mypy --strict $packages -p demo -p benchmarks -m setup -m examples.agent_loop
PYTHONPATH=$imports check lint-imports --no-cache --no-logo
exit $status
