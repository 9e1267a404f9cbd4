#!/bin/bash
# After the main step, however that ended: exports the session's record.
set -eu
field() { /usr/bin/python3 -I -c "import json, sys; print($1)"; }

session=$(fumehood ls --label "$LABEL" --json | field '*(each["session"] for each in json.load(sys.stdin))')
# A session whose `run` was killed takes a moment to end.
[ -z "$session" ] || fumehood replay "$session" --follow --kind end >/dev/null
echo "::$TOKEN::"
[ -n "$session" ] || exit 0

bundle=$(mktemp -d "$RUNNER_TEMP/fumehood.XXXXXX")/$session.zip
fumehood export "$session" -o "$bundle"
# A `run` that was killed has written no summary.
if fumehood show "$session" --json | field '*(each["code"] for each in json.load(sys.stdin)["gaps"])' | grep -qw caller-gone; then
    fumehood show "$session" --markdown >>"$GITHUB_STEP_SUMMARY"
fi
seal=$(fumehood show "$session" --json | field 'json.load(sys.stdin)["seal"] or ""')
printf 'session=%s\nseal=%s\nbundle=%s\n' "$session" "$seal" "$bundle" >>"$GITHUB_OUTPUT"
