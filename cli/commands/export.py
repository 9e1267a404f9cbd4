"""fumehood export"""

import os
import sys
from collections.abc import Iterator
from contextlib import closing

from fumehood.base.errors import FumehoodError
from fumehood.base.status import YES
from fumehood.base.text import counted, printable
from fumehood.cli.bundle_file import bundle_file
from fumehood.cli.exporting import again, examine, export_bundle, still_copy
from fumehood.cli.extras import needing
from fumehood.cli.invocation import Invocation, Parser, not_empty
from fumehood.cli.record import add_record, locate, open_source
from fumehood.observer.log.bundle_writer import BundleFacts
from fumehood.observer.log.chain_verdict import UNFINISHED
from fumehood.observer.log.reader import LogReader
from fumehood.observer.otlp.spans import spans_of
from fumehood.observer.otlp.times import Times
from fumehood.observer.receipt.fold import fold_receipt

_MOST_NAMED = 10


def _refuse_to_replace_record(output: str, path: str, state_folder: str) -> None:
    folder, name = os.path.split(output)
    target = os.path.join(os.path.realpath(folder), name)
    if output != "-" and (target == os.path.realpath(path) or target.startswith(state_folder + os.sep)):
        raise FumehoodError(
            f"{output} is the record itself, or lies in the state folder", "Give -o another place."
        )


def _caveats(state: str | None, fault: str | None, product: str) -> list[str]:
    if fault:
        return [f"the record was not intact: {fault}"]
    return [f"the session is {state}, so the {product} stops before its end"] if state in UNFINISHED else []


def _left_out(facts: BundleFacts) -> Iterator[str]:
    for each in facts["content_left_out"][:_MOST_NAMED]:
        yield f"left out the content of {each['path']}: {each['reason']}"
    if (more := facts["content_left_out_count"] - _MOST_NAMED) > 0:
        yield f"left out the content of {counted(more, 'more file')}: see the manifest"


def _export_bundle(path: str, target: str, invocation: Invocation) -> list[str]:
    facts, state, fault = export_bundle(path, bundle_file(target, invocation))
    session, seal = facts["session"], facts["seal"]
    done = f"exported session {session}" + (f"; keep its seal elsewhere: {seal}" if seal else "")
    return [done, *_left_out(facts), *_caveats(state, fault, "bundle")]


def _export_trace(path: str, url: str) -> list[str]:
    with needing("otlp", "--otlp"):
        from fumehood.observer.otlp.identity import Identity
        from fumehood.observer.otlp.receiver import Receiver
        from fumehood.observer.otlp.sender import send_spans

    with closing(Receiver(url)) as receiver, open_source(path) as source, still_copy(source, path) as copy:
        state, fault = examine(source, copy, path)
        with again(copy) as file:
            receipt = fold_receipt(LogReader(file, path), is_supervised=source.is_supervised)
        # A bundle of a live session says so in its manifest alone.
        if receipt["state"] == "abandoned" and source.bundle and state in ("running", "kept"):
            receipt["state"] = "kept" if state == "kept" else "running"
        with again(copy) as file:
            log = LogReader(file, path)
            identity, times = Identity(log.header, os.environ), Times(log, receipt)
        send_spans(spans_of(receipt, times, fault), receipt, identity, receiver)
    return [
        f"sent session {receipt['session']} to {receiver.name} as trace {identity.trace_id:032x}"
        f" ({counted(receiver.accepted, 'span')})",
        *_caveats(state, fault, "trace"),
        *identity.notes,
        *([f"the receiver warns: {receiver.warning}"] if receiver.warning else []),
    ]


def main(parser: Parser, invocation: Invocation) -> int:
    add_record(parser, "SESSION")
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("-o", "--output", type=not_empty, metavar="FILE", help="a ZIP archive; `-` is stdout")
    target.add_argument(
        "--otlp", type=not_empty, metavar="URL", help="send a trace to this OTLP/HTTP receiver"
    )
    options = invocation.parse(parser)
    path = locate(invocation, options)
    if options.otlp:
        notes = _export_trace(path, options.otlp)
    else:
        _refuse_to_replace_record(options.output, path, invocation.state(options).path)
        notes = _export_bundle(path, options.output, invocation)
    sys.stderr.writelines(f"fumehood: {printable(note)}\n" for note in notes)
    return YES
