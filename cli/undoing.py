"""What `undo` and `redo` share: their arguments, the session that they act on, and their output."""

import argparse
import heapq
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import are_nested, is_within
from fumehood.base.text import printable
from fumehood.cli.commands.diff import recorded_path
from fumehood.cli.invocation import Invocation, Parser, not_empty
from fumehood.cli.record import open_path
from fumehood.cli.record_contents import RecordedChanges, read_changes
from fumehood.linux.identity import file_rights_of, named_user
from fumehood.observer.log.chain_watch import ALTERED
from fumehood.snapshot.store import Store
from fumehood.snapshot.undo.request import request_for
from fumehood.snapshot.undo.run import Outcome
from fumehood.snapshot.undo.step import UndoRequest
from fumehood.state.folder import StateFolder, is_in_any

_MOST_LINES = 100


class Subject(NamedTuple):
    record: RecordedChanges
    request: UndoRequest
    store: Store


def parse(parser: Parser, invocation: Invocation) -> argparse.Namespace:
    parser.add_session()
    parser.add_argument("paths", nargs="*", type=not_empty, metavar="PATH", help="only at or beneath these")
    parser.add_argument("--dry-run", action="store_true", help="say what would be done, and do nothing")
    parser.add_json()
    return parser.parse_intermixed_args(invocation.arguments[1:])


def _live_in(state: StateFolder, roots: list[str]) -> Iterator[str]:
    for session in filter(state.is_supervised, state.uncleared()):
        with suppress(FumehoodError), open_path(state.log(session)) as record:
            theirs = record.log.header["roots"]
            if not record.log.has_ended and any(are_nested(one, other) for one in roots for other in theirs):
                yield session


def _request(record: RecordedChanges, options: argparse.Namespace, command: str) -> UndoRequest:
    session, roots = record.receipt["session"], record.receipt["roots"]
    # With agents in several worktrees, the latest session is often another's.
    if options.session == "last" and not is_in_any(roots):
        raise FumehoodError(
            f"the last session, {session}, worked in {', '.join(roots)}, and you are not there",
            f"For the latest one in this folder, use `fumehood {command} here`. "
            f"For that one, use `fumehood {command} {session}`.",
        )
    record.require_snapshot()
    for gap in record.receipt["gaps"]:
        if gap["code"] == ALTERED:
            fix = f"Look at `fumehood diff {session}`, and take back by hand what you trust."
            raise FumehoodError(gap["text"], fix)
    transitions = record.transitions + record.transitions_in_git
    wanted = [recorded_path(each, roots, next(iter(roots), "/")) for each in options.paths]
    changed = [*(each.path for each in transitions), *(each["path"] for each in record.receipt["changed"])]
    for path in wanted:
        if not any(is_within(each, path) for each in changed):
            raise FumehoodError(f"the session changed nothing at {path}", f"See `fumehood show {session}`.")
    return request_for(record.receipt, transitions, wanted)


@contextmanager
def subject_of(invocation: Invocation, options: argparse.Namespace) -> Iterator[Subject]:
    """Inside, files are reached with the rights of the session's owner."""
    state = invocation.state(options)
    # Never a log from elsewhere: it could name any path.
    summary = invocation.find(state, options.session)
    with open_path(state.log(summary.session)) as opened:
        record = read_changes(opened)
    request = _request(record, options, invocation.arguments[0])
    for other in _live_in(state, request.roots):
        print(f"fumehood: session {other} is live in the same root, and may write there", file=sys.stderr)
    os.umask(0)
    with file_rights_of(named_user(str(summary.uid))) if invocation.is_root() else nullcontext():
        yield Subject(record, request, Store(state.store(summary.uid)))


def text_of(outcomes: list[Outcome], command: str, *, dry_run: bool) -> str:
    verbs = (
        {"skipped": "would skip", "restored": "would restore", "removed": "would remove"} if dry_run else {}
    )
    ordered = heapq.nsmallest(
        _MOST_LINES,
        outcomes,
        key=lambda each: (each["action"] != "skipped", "/objects/" in each["path"], ".git/" in each["path"]),
    )
    lines = [
        f"{verbs.get(each['action'], each['action'])} {each['path']}"
        + (f": {each['reason']}" * bool(each["reason"]))
        for each in ordered
    ]
    if len(outcomes) > _MOST_LINES:
        lines.append(f"... and {len(outcomes) - _MOST_LINES:,} more, which --json lists")
    counts = Counter(each["action"] for each in outcomes)
    summary = ", ".join(f"{verbs.get(action, action)} {count:,}" for action, count in sorted(counts.items()))
    return "\n".join(map(printable, [*lines, summary or f"nothing to {command}"]))
