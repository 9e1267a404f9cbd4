"""fumehood archive"""

import os
from contextlib import nullcontext

from fumehood.base.errors import FumehoodError, explain
from fumehood.base.files import say
from fumehood.base.status import NO, YES
from fumehood.base.text import counted, printable
from fumehood.cli.exporting import export_bundle
from fumehood.cli.extras import needing
from fumehood.cli.invocation import Invocation, Parser, not_empty, print_json
from fumehood.cli.tables import open_place, progress_bar, warn_if_absent


def _make_bundle(log: str, output: str) -> None:
    with open(output, "wb") as file:
        export_bundle(log, nullcontext(file))


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_argument("destination", type=not_empty, metavar="DEST", help="a folder, or s3://BUCKET/PREFIX")
    parser.add_json()
    options = invocation.parse(parser)
    is_root = invocation.is_root()
    with needing("query", "archive"):
        from fumehood.fleet.archive.writer import Archiver
        from fumehood.fleet.tables.engine import connect

    state, place = invocation.state(options), open_place(options.destination)
    warn_if_absent(state)
    # It holds what only the records' readers may see.
    os.umask(0o077)
    with connect() as engine, progress_bar("archiving") as progress:
        place.serve(engine[0])
        archiver = Archiver(state, place, engine, _make_bundle)
        try:
            archiver.run(progress)
        except OSError as error:
            raise FumehoodError(
                f"{place.url} cannot take the records: {explain(error).cause}",
                "Mend that and run it again. What was copied stays.",
            ) from None
    notes = [*archiver.notes, *(f"left out session {each}: {why}" for each, why in archiver.failed.items())]
    if not is_root:
        notes.append("these are the records that you may read; `prune` heeds only an archive of root's")
    say("".join(f"fumehood: {printable(note)}\n" for note in notes))
    earlier = len(archiver.there) - len(archiver.added)
    if options.json:
        counts = {"already_there": earlier, "not_ended": archiver.live}
        print_json({"archive": place.url, "added": archiver.added, "failed": [*archiver.failed], **counts})
    else:
        rest = f"{earlier:,} there already, {archiver.live:,} not ended"
        print(f"added {counted(len(archiver.added), 'session')} to {printable(place.url)} ({rest})")
    return NO if archiver.failed else YES
