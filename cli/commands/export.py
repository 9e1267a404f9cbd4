"""fumehood export"""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import BinaryIO

from fumehood.base.errors import FumehoodError
from fumehood.base.status import YES
from fumehood.base.text import counted, printable
from fumehood.cli.bundle_contents import LIVE, Draft
from fumehood.cli.bundle_file import bundle_file
from fumehood.cli.invocation import Invocation, Parser, not_empty
from fumehood.cli.record import Record, UnreadRecord, add_record, locate, open_source
from fumehood.cli.record_contents import read_changes
from fumehood.observer.log.bundle_writer import BundleFacts, write_bundle
from fumehood.observer.log.chain import Chain
from fumehood.observer.log.chain_block import SEAL_START
from fumehood.observer.log.chain_verdict import UNFINISHED, first_fault, placed
from fumehood.observer.log.reader import LogLines, LogReader
from fumehood.observer.otlp.spans import spans_of
from fumehood.observer.otlp.times import Times
from fumehood.observer.receipt.fold import fold_receipt

_MOST_NAMED = 10


@contextmanager
def _still_copy(source: UnreadRecord, name: str) -> Iterator[BinaryIO]:
    """All members must tell of the same events, so a live log is taken once, up to its last seal."""
    with tempfile.TemporaryFile() as copy:
        sealed = 0
        for _, line in LogLines(source.file, name).lines:
            copy.write(line.encode())
            if line.startswith(SEAL_START) and line.endswith("\n"):
                sealed = copy.tell()
        if source.is_supervised:
            copy.truncate(sealed)
        yield copy


def _again(copy: BinaryIO) -> BinaryIO:
    """A reader closes the file that it is given."""
    copy.flush()
    os.lseek(copy.fileno(), 0, os.SEEK_SET)
    return open(os.dup(copy.fileno()), "rb")


def _refuse_to_replace_record(output: str, path: str, state_folder: str) -> None:
    folder, name = os.path.split(output)
    target = os.path.join(os.path.realpath(folder), name)
    if output != "-" and (target == os.path.realpath(path) or target.startswith(state_folder + os.sep)):
        raise FumehoodError(
            f"{output} is the record itself, or lies in the state folder", "Give -o another place."
        )


def _examine(source: UnreadRecord, copy: BinaryIO, path: str) -> tuple[str | None, str | None]:
    """The session's state, and the chain's first fault."""
    with _again(copy) as log:
        chain = Chain(LogLines(log, path))
    fault = first_fault(chain, None, source.stated, source.bundle)
    return "exited" if chain.has_ended else source.stated, placed(fault) if fault else None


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
    with open_source(path) as source, _still_copy(source, path) as copy:
        state, fault = _examine(source, copy, path)
        with _again(copy) as log:
            work = read_changes(Record(LogReader(log, path), state in LIVE, bundle=source.bundle))
        draft = Draft(path, partial(_again, copy), work, state)
        with bundle_file(target, invocation) as output:
            write_bundle(output, draft.facts, draft)
    session, seal = draft.facts["session"], draft.facts["seal"]
    done = f"exported session {session}" + (f"; keep its seal elsewhere: {seal}" if seal else "")
    return [done, *_left_out(draft.facts), *_caveats(state, fault, "bundle")]


def _export_trace(path: str, url: str) -> list[str]:
    try:
        from fumehood.observer.otlp.identity import Identity
        from fumehood.observer.otlp.receiver import Receiver
        from fumehood.observer.otlp.sender import send_spans
    except ImportError as error:
        raise FumehoodError(
            f"--otlp needs the OpenTelemetry SDK: {error}",
            f"In Fumehood's checkout, run: {sys.executable} -m pip install '.[otlp]'",
        ) from None

    with closing(Receiver(url)) as receiver, open_source(path) as source, _still_copy(source, path) as copy:
        state, fault = _examine(source, copy, path)
        with _again(copy) as file:
            receipt = fold_receipt(LogReader(file, path), is_supervised=source.is_supervised)
        # A bundle of a live session says so in its manifest alone.
        if receipt["state"] == "abandoned" and source.bundle and state in ("running", "kept"):
            receipt["state"] = "kept" if state == "kept" else "running"
        with _again(copy) as file:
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
