"""fumehood undo"""

import sys

from fumehood.base.status import NO, YES
from fumehood.base.text import counted
from fumehood.cli import undoing
from fumehood.cli.invocation import Invocation, Parser, print_json
from fumehood.snapshot.undo.request import beyond_undo, changes_outside
from fumehood.snapshot.undo.run import undo


def main(parser: Parser, invocation: Invocation) -> int:
    options = undoing.parse(parser, invocation)
    with undoing.subject_of(invocation, options) as (record, request, store):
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
