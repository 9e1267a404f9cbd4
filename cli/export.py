"""fumehood export"""

import io
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from fumehood.base.errors import FumehoodError
from fumehood.base.status import YES
from fumehood.base.text import Json, portable, printable
from fumehood.base.version import VERSION
from fumehood.cli.bundle_file import bundle_file
from fumehood.cli.invocation import Invocation, Parser, not_empty
from fumehood.cli.receipt_text import render
from fumehood.cli.record import Source, add_record, locate, open_source
from fumehood.observer.bundle_writer import LOG, write_bundle
from fumehood.observer.chain import Chain
from fumehood.observer.chain_block import SEAL_START
from fumehood.observer.chain_verdict import UNFINISHED, first_fault, placed
from fumehood.observer.log_reader import LogLines, LogReader
from fumehood.observer.receipt import fold_receipt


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


def _receipts(receipt: Json) -> dict[str, BinaryIO]:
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


def main(parser: Parser, invocation: Invocation) -> int:
    add_record(parser, "SESSION")
    parser.add_argument(
        "-o", "--output", required=True, type=not_empty, metavar="FILE", help="a ZIP archive; `-` is stdout"
    )
    options = invocation.parse(parser)
    path = locate(invocation, options)
    _refuse_to_replace_record(options.output, path, invocation.state(options).path)
    with open_source(path) as source, _still_copy(source, path) as copy:
        with _again(copy) as log:
            receipt = fold_receipt(LogReader(log, path), is_supervised=source.is_supervised)
        with _again(copy) as log:
            chain = Chain(LogLines(log, path))
        fault = first_fault(chain, None, source.stated, source.bundle)
        state = "exited" if chain.has_ended else source.stated
        facts = {"session": receipt["session"], "state": state, "seal": receipt["seal"], "version": VERSION}
        with bundle_file(options.output, invocation) as output, _again(copy) as log:
            write_bundle(output, facts, {LOG: log, **_receipts(receipt)})
    notes = [f"exported session {receipt['session']}; keep its seal elsewhere: {receipt['seal']}"]
    if fault:
        notes.append(f"the record was not intact: {placed(fault)}")
    elif state in UNFINISHED:
        notes.append(f"the session is {state}, so the bundle stops before its end")
    sys.stderr.writelines(f"fumehood: {printable(note)}\n" for note in notes)
    return YES
