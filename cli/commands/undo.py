"""fumehood undo"""

import sys

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import is_within
from fumehood.base.status import NO, YES
from fumehood.base.text import counted, printable
from fumehood.cli import undoing
from fumehood.cli.invocation import Invocation, Parser, print_json
from fumehood.observer.receipt.model import Receipt
from fumehood.snapshot.undo.request import beyond_undo, changes_outside
from fumehood.snapshot.undo.run import undo
from fumehood.snapshot.undo.step import UndoRequest

_MOST_WARNINGS = 20


def _warn_of_overlaps(receipt: Receipt, request: UndoRequest, *, asks: bool) -> None:
    """The snapshot is from before both sessions' work, so the other's may go too."""
    undone = {each.path for each in request.transitions}
    shared = [
        each
        for each in receipt["overlaps"]
        if each["path"] in undone and any(is_within(each["path"], path) for path in request.wanted or ["/"])
    ]
    for each in shared[:_MOST_WARNINGS]:
        text = (
            f"session {each['session']} also changed {each['path']}; undoing it may take that work back too"
        )
        print(f"fumehood: warning: {printable(text)}", file=sys.stderr)
    if more := shared[_MOST_WARNINGS:]:
        print(f"fumehood: warning: and {len(more):,} more such overlaps, which `show` lists", file=sys.stderr)
    if shared and asks and sys.stdin.isatty() and sys.stderr.isatty():
        print("Undo all the same? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise FumehoodError("nothing was undone", "To spare those files, name the others as PATHs.")


def main(parser: Parser, invocation: Invocation) -> int:
    options = undoing.parse(parser, invocation)
    with undoing.subject_of(invocation, options) as (record, request, store):
        _warn_of_overlaps(record.receipt, request, asks=not (options.dry_run or options.json))
        outcomes = undo(request, store, dry_run=options.dry_run)
        has_acted = not options.dry_run and any(not each["reason"] for each in outcomes)
        outcomes += (
            {"path": path, "action": "skipped", "reason": reason}
            for path, reason in beyond_undo(record.receipt, request)
        )
    outside, notes = len(changes_outside(record.receipt, request.transitions)), []
    if options.json:
        print_json({"dry_run": options.dry_run, "paths": outcomes, "outside_roots": outside})
    else:
        print(undoing.text_of(outcomes, "undo", dry_run=options.dry_run), flush=True)
    if outside and not request.wanted:
        notes.append(f"{counted(outside, 'change')} outside the roots cannot be undone")
    if not record.receipt["complete"]:
        notes.append("the record is incomplete, so some changes may stay")
    if has_acted:
        notes.append(f"`fumehood redo {request.session}` takes this undo back")
    sys.stderr.writelines(f"fumehood: {note}\n" for note in notes)
    return NO if any(each["reason"] for each in outcomes) or not record.receipt["complete"] else YES
