"""fumehood redo"""

from fumehood.base.status import NO, YES
from fumehood.cli import undoing
from fumehood.cli.invocation import Invocation, Parser, print_json
from fumehood.snapshot.undo.run import redo


def main(parser: Parser, invocation: Invocation) -> int:
    options = undoing.parse(parser, invocation)
    with undoing.subject_of(invocation, options) as (_, request, store):
        outcomes = redo(request, store, dry_run=options.dry_run)
    if options.json:
        print_json({"dry_run": options.dry_run, "paths": outcomes})
    else:
        print(undoing.text_of(outcomes, "redo", dry_run=options.dry_run))
    return NO if any(each["reason"] for each in outcomes) else YES
