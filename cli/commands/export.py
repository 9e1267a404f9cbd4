"""fumehood export"""

import io
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import BinaryIO

from fumehood.base.errors import FumehoodError
from fumehood.base.status import YES
from fumehood.base.text import counted, portable, printable
from fumehood.base.version import VERSION
from fumehood.cli.bundle_contents import Members
from fumehood.cli.bundle_file import bundle_file
from fumehood.cli.invocation import Invocation, Parser, not_empty
from fumehood.cli.record import Record, Source, add_record, locate, open_source
from fumehood.cli.record_contents import read_work
from fumehood.cli.report.page import report_of
from fumehood.observer.log.bundle_writer import LOG, ContentFacts, RecordFacts, write_bundle
from fumehood.observer.log.chain import Chain
from fumehood.observer.log.chain_block import SEAL_START
from fumehood.observer.log.chain_verdict import UNFINISHED, first_fault, placed
from fumehood.observer.log.reader import LogLines, LogReader
from fumehood.observer.otlp.spans import spans_of
from fumehood.observer.otlp.times import Times
from fumehood.observer.receipt.fold import fold_receipt
from fumehood.observer.receipt.model import Receipt
from fumehood.observer.receipt.text import render

_MOST_NAMED = 10


@contextmanager
def _still_copy(source: Source, name: str) -> Iterator[BinaryIO]:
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


@contextmanager
def _again(copy: BinaryIO) -> Iterator[BinaryIO]:
    """A reader closes the file that it is given."""
    copy.flush()
    with open(os.dup(copy.fileno()), "rb") as file:
        file.seek(0)
        yield file


def _receipts(receipt: Receipt) -> dict[str, BinaryIO]:
    return {
        "receipt.json": io.BytesIO(json.dumps(portable(receipt)).encode() + b"\n"),
        "receipt.txt": io.BytesIO(render(receipt, brief=False).encode()),
    }


def _refuse_to_replace_record(output: str, path: str, state_folder: str) -> None:
    folder, name = os.path.split(output)
    target = os.path.join(os.path.realpath(folder), name)
    if output != "-" and (target == os.path.realpath(path) or target.startswith(state_folder + os.sep)):
        raise FumehoodError(
            f"{output} is the record itself, or lies in the state folder", "Give -o another place."
        )


def _examine(source: Source, copy: BinaryIO, path: str) -> tuple[Receipt, str | None, str | None]:
    """The receipt, the session's state, and the chain's first fault."""
    with _again(copy) as log:
        receipt = fold_receipt(LogReader(log, path), is_supervised=source.is_supervised)
    with _again(copy) as log:
        chain = Chain(LogLines(log, path))
    fault = first_fault(chain, None, source.stated, source.bundle)
    return receipt, "exited" if chain.has_ended else source.stated, placed(fault) if fault else None


def _caveats(state: str | None, fault: str | None, product: str) -> list[str]:
    if fault:
        return [f"the record was not intact: {fault}"]
    return [f"the session is {state}, so the {product} stops before its end"] if state in UNFINISHED else []


def _left_out(facts: ContentFacts) -> Iterator[str]:
    for each in facts["content_left_out"][:_MOST_NAMED]:
        yield f"left out the content of {each['path']}: {each['reason']}"
    if (more := facts["content_left_out_count"] - _MOST_NAMED) > 0:
        yield f"left out the content of {counted(more, 'more file')}: see the manifest"


def _export_bundle(path: str, target: str, invocation: Invocation) -> list[str]:
    with open_source(path) as source, _still_copy(source, path) as copy:
        receipt, state, fault = _examine(source, copy, path)
        facts: RecordFacts = {
            "session": receipt["session"],
            "state": state,
            "seal": receipt["seal"],
            "version": VERSION,
        }
        with _again(copy) as log:
            page = report_of(Record(LogReader(log, path), source.is_supervised, bundle=source.bundle))
        with _again(copy) as log:
            work = read_work(Record(LogReader(log, path), source.is_supervised, bundle=source.bundle))
        with _again(copy) as log:
            members = Members({LOG: log, **_receipts(receipt), "report.html": io.BytesIO(page)}, work)
            with bundle_file(target, invocation) as output:
                write_bundle(output, {**facts, **members.facts}, members)
    seal = f"; keep its seal elsewhere: {receipt['seal']}" if receipt["seal"] else ""
    done = f"exported session {receipt['session']}{seal}"
    return [done, *_left_out(members.facts), *_caveats(state, fault, "bundle")]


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
        receipt, state, fault = _examine(source, copy, path)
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
