"""Makes a bundle of a record, for `export` and `archive`."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import BinaryIO, NamedTuple

from fumehood.cli.bundle_contents import LIVE, derive
from fumehood.cli.record import Record, UnreadRecord, open_source
from fumehood.observer.log.bundle_writer import LOG, BundleFacts, write_bundle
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
    with open_source(path) as source, still_copy(source, path) as copy, ExitStack() as stack:
        state, fault = examine(source, copy, path)
        with again(copy) as log:
            record = Record(LogReader(log, path), state in LIVE, bundle=source.bundle)
            facts, sizes, contents, files = derive(record, state, stack)
        with again(copy) as log, output as file:
            write_bundle(file, facts, {LOG: log, **files}, sizes, contents)
    return Exported(facts, state, fault)
