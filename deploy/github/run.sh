#!/bin/bash
# The action's main step. It becomes `fumehood run`, so that the runner's signals reach that.
set -eu
random() { od -An -N16 -tx1 /dev/urandom | tr -d ' \n'; }
token=$(random) label=job=$(random)
printf 'token=%s\nlabel=%s\n' "$token" "$label" >>"$GITHUB_OUTPUT"

options=(--preset ci --profile ci --label "$label" --summary "$GITHUB_STEP_SUMMARY")
[ -z "$FUMEHOOD_ACTION_FAIL_ON" ] || options+=("--fail-on=$FUMEHOOD_ACTION_FAIL_ON")
while read -r line; do
    line=${line%$'\r'}
    if [ "$line" = -- ]; then
        echo "The input options may not hold --. Give the command as the input run." >&2
        exit 125
    fi
    # As a person would write it: `--timeout 30m`.
    [[ ! $line =~ ^(--[a-z-]+)\ +(.*)$ ]] || line=${BASH_REMATCH[1]}=${BASH_REMATCH[2]}
    [ -z "$line" ] || options+=("$line")
done <<<"$FUMEHOOD_ACTION_OPTIONS"
command=$FUMEHOOD_ACTION_RUN
unset FUMEHOOD_ACTION_RUN FUMEHOOD_ACTION_OPTIONS FUMEHOOD_ACTION_FAIL_ON

# Else the command could give the runner orders on its stdout. The session never learns the token.
echo "::stop-commands::$token"
exec fumehood run "${options[@]}" -- bash -e -o pipefail -c "$command" </dev/null
