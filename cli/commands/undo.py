"""fumehood undo"""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, nullcontext, suppress
from typing import TypedDict

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import is_within
from fumehood.base.status import NO, YES
from fumehood.base.text import counted, printable
from fumehood.base.times import seconds_since_epoch
from fumehood.cli.commands.diff import recorded_path
from fumehood.cli.invocation import Invocation, Parser, not_empty, print_json
from fumehood.cli.record import open_path
from fumehood.cli.record_contents import read_work
from fumehood.linux.identity import file_rights_of, named_user
from fumehood.observer.log.chain_watch import ALTERED
from fumehood.snapshot.store import Store
from fumehood.snapshot.tree import Tree
from fumehood.snapshot.undo.git import Span
from fumehood.snapshot.undo.plan import Planner, Step, UndoRequest
from fumehood.snapshot.undo.steps import Undoer
from fumehood.state.folder import StateFolder

_MOST_LINES = 100


class _Outcome(TypedDict):
    path: str
    action: str  # restored, removed or skipped
    reason: str | None  # why it was skipped


def _outcome(step: Step) -> _Outcome:
    action = "skipped" if step.obstacle else "restored" if step.transition.before else "removed"
    return {"path": step.path, "action": action, "reason": step.obstacle}


def _text(outcomes: list[_Outcome], *, dry_run: bool) -> str:
    verbs = (
        {"skipped": "would skip", "restored": "would restore", "removed": "would remove"} if dry_run else {}
    )
    ordered = sorted(outcomes, key=lambda each: (each["action"] != "skipped", "/.git/" in each["path"]))
    lines = [
        f"{verbs.get(each['action'], each['action'])} {each['path']}"
        + (f": {each['reason']}" * bool(each["reason"]))
        for each in ordered[:_MOST_LINES]
    ]
    if ordered[_MOST_LINES:]:
        lines.append(f"... and {len(ordered) - _MOST_LINES:,} more, which --json lists")
    counts = Counter(each["action"] for each in outcomes)
    summary = ", ".join(f"{verbs.get(action, action)} {count:,}" for action, count in sorted(counts.items()))
    return "\n".join(map(printable, [*lines, summary or "nothing to undo"]))


def _live_in(state: StateFolder, roots: list[str]) -> Iterator[str]:
    for session in filter(state.is_supervised, state.uncleared()):
        with suppress(FumehoodError), open_path(state.log(session)) as record:
            theirs = record.log.header["roots"]
            if not record.log.has_ended and any(
                is_within(one, other) or is_within(other, one) for one in roots for other in theirs
            ):
                yield session


def _undo(request: UndoRequest, store: Store, *, dry_run: bool) -> list[_Outcome]:
    with closing(Tree(request.roots, store.journal_of(request.session))) as tree:
        relocked = set() if dry_run else set(tree.relock())
        steps = Planner(request, store, tree).plan()
        if not dry_run:
            steps = Undoer(request.session, store, tree).carry_out(steps)
    relocked -= {step.path for step in steps}
    mended: list[_Outcome] = [
        {"path": path, "action": "restored", "reason": None} for path in sorted(relocked)
    ]
    return [*mended, *map(_outcome, steps)]


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_session()
    parser.add_argument("paths", nargs="*", type=not_empty, metavar="PATH", help="only at or beneath these")
    parser.add_argument("--dry-run", action="store_true", help="say what would be done, and do nothing")
    parser.add_json()
    options = parser.parse_intermixed_args(invocation.arguments[1:])
    state = invocation.state(options)
    # Never a log from elsewhere: it could name any path.
    summary = invocation.find(state, options.session)
    with open_path(state.log(summary.session)) as record:
        work = read_work(record)
    work.require_snapshot()
    receipt, roots = work.receipt, work.receipt["roots"]
    for gap in receipt["gaps"]:
        if gap["code"] == ALTERED:
            raise FumehoodError(gap["text"], "Look at `fumehood diff`, and take back by hand what you trust.")
    transitions = [each for each in work.transitions if any(is_within(each.path, root) for root in roots)]
    renames = {change["path"]: change["old_path"] for change in receipt["changed"] if "old_path" in change}
    wanted = [recorded_path(each, roots, roots[0]) for each in options.paths]
    for path in wanted:
        if not any(is_within(each.path, path) for each in transitions):
            raise FumehoodError(
                f"the session changed nothing at {path}", f"See `fumehood show {summary.session}`."
            )
    for other in _live_in(state, roots):
        print(f"fumehood: session {other} is live in the same root, and may write there", file=sys.stderr)
    times = (receipt["started_at"], receipt["ended_at"] or "")
    span = Span(*(int(seconds_since_epoch(time) * 1e9) for time in times))
    outside = [
        each for each in receipt["changed"] if not any(is_within(each["path"], root) for root in roots)
    ]
    gone = {os.path.basename(each["path"]): each["path"] for each in outside if each["change"] == "deleted"}
    request = UndoRequest(summary.session, roots, span, transitions, renames, gone, wanted)
    os.umask(0)
    with file_rights_of(named_user(str(summary.uid))) if invocation.is_root() else nullcontext():
        outcomes = _undo(request, Store(state.store(summary.uid)), dry_run=options.dry_run)
    if options.json:
        print_json({"dry_run": options.dry_run, "paths": outcomes, "outside_roots": len(outside)})
    else:
        print(_text(outcomes, dry_run=options.dry_run), flush=True)
    if outside and not wanted:
        print(
            f"fumehood: {counted(len(outside), 'change')} outside the roots cannot be undone", file=sys.stderr
        )
    if not receipt["complete"]:
        print("fumehood: the record is incomplete, so some changes may stay", file=sys.stderr)
    return NO if any(each["reason"] for each in outcomes) or not receipt["complete"] else YES
