# Builds the C project in the current folder, then runs some of CPython's tests. No command line may occur twice.
set -eu

# One of each open that the log leaves out, or has under another kind than `read`.
echo x >"$TMPDIR/private"
: <"$TMPDIR/private"
: </dev/null
: <src
: <>made
: <>Makefile
: <"$HOME/.netrc"
/usr/bin/python3 -I -S -c 'import os; os.open("Makefile", os.O_PATH)'
: </proc/self/status
echo "$TMPDIR"

# From here on, temporary files are in the root, and so count.
export TMPDIR="$PWD/tmp"
mkdir out tmp
make -s -j2
/usr/bin/python3 -I -m unittest -q \
	test.test_linecache test.test_fileinput test.test_netrc test.test_mimetypes test.test_csv.TestDictFields
