"""Makes a bundle of a record, for `export` and `archive`."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import BinaryIO, NamedTuple

from fumehood.cli.bundle_contents import LIVE, Draft
from fumehood.cli.record import Record, UnreadRecord, open_source
from fumehood.cli.record_contents import read_changes
from fumehood.observer.log.bundle_writer import BundleFacts, write_bundle
from fumehood.observer.log.chain import Chain
from fumehood.observer.log.chain_block import SEAL_START
from fumehood.observer.log.chain_verdict import first_fault, placed
from fumehood.observer.log.reader import LogLines, LogReader


class Exported(NamedTuple):
    facts: BundleFacts
    state: str | None
    fault: str | None


@contextmanager
def still_copy(source: UnreadRecord, name: str) -> Iterator[BinaryIO]:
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


def again(copy: BinaryIO) -> BinaryIO:
    """A reader closes the file that it is given."""
    copy.flush()
    os.lseek(copy.fileno(), 0, os.SEEK_SET)
    return open(os.dup(copy.fileno()), "rb")


def examine(source: UnreadRecord, copy: BinaryIO, path: str) -> tuple[str | None, str | None]:
    """The session's state, and the chain's first fault."""
    with again(copy) as log:
        chain = Chain(LogLines(log, path))
    fault = first_fault(chain, None, source.stated, source.bundle)
    return "exited" if chain.has_ended else source.stated, placed(fault) if fault else None


def export_bundle(path: str, output: AbstractContextManager[BinaryIO]) -> Exported:
    """`output` is entered only once the record has been read."""
    with open_source(path) as source, still_copy(source, path) as copy:
        state, fault = examine(source, copy, path)
        with again(copy) as log:
            work = read_changes(Record(LogReader(log, path), state in LIVE, bundle=source.bundle))
        draft = Draft(path, partial(again, copy), work, state)
        with output as file:
            write_bundle(file, draft.facts, draft)
    return Exported(draft.facts, state, fault)
