"""Summaries such as a state folder from another host could hold."""

import json

from fumehood.state.folder import Summary

HOSTILE = "$(touch pwned)`touch pwned`;(touch pwned)"


def store_summary(state, session, name, uid, command=("true",), second=0):
    summary = Summary(
        session,
        name,
        "default",
        {},
        list(command),
        "someone",
        uid,
        uid,
        "namespace",
        f"{second:09}",
        "exited",
    )
    (folder := state / "sessions" / session).mkdir(parents=True)
    (folder / "summary.json").write_text(json.dumps(summary._asdict()))
