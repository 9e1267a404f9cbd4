"""The RECORD argument: finds the effect log or the bundle that it names, and opens it."""

import argparse
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.cli.invocation import Invocation, Parser, not_empty
from fumehood.observer.log.packing import check_growth
from fumehood.observer.log.reader import LogReader, first_bytes, unreadable
from fumehood.state.folder import LOG_NAME, StateFolder

if TYPE_CHECKING:
    from fumehood.observer.log.bundle_members import BundleMembers

_ZIP = b"PK"


class Record(NamedTuple):
    log: LogReader
    is_supervised: bool  # just before the log was opened
    is_still_supervised: Callable[[], bool] = lambda: False
    bundle: "BundleMembers | None" = None


class UnreadRecord(NamedTuple):
    """A record whose log has not been read yet."""

    file: BinaryIO
    is_supervised: bool
    is_still_supervised: Callable[[], bool]
    bundle: "BundleMembers | None"
    stated: str | None  # the session's state by its state folder or its manifest; a copied log has none


def add_record(parser: Parser, metavar: str = "RECORD", nargs: str | None = None) -> None:
    parser.add_argument(
        "record",
        nargs=nargs,
        type=not_empty,
        metavar=metavar,
        help="a session, or the path of an effect log or a bundle",
    )


def open_record(invocation: Invocation, options: argparse.Namespace) -> AbstractContextManager[Record]:
    return open_path(locate(invocation, options))


def locate(invocation: Invocation, options: argparse.Namespace, one_of_many: str = "") -> str:
    def log_of(session: str) -> str:
        state = invocation.state(options)
        return state.log(invocation.find(state, session, to_read=True).session)

    return path_of(one_of_many or options.record, log_of)


def path_of(reference: str, log_of: Callable[[str], str]) -> str:
    # Some browsers unpack a bundle as they download it.
    path = inner if os.path.isfile(inner := os.path.join(reference, LOG_NAME)) else reference
    # A system without uids has no sessions.
    if "/" in reference or not hasattr(os, "getuid"):
        return path
    # A session comes first, so that a file which an agent named `last` is not taken for its record.
    try:
        return log_of(reference)
    except FumehoodError:
        if os.path.isfile(path):
            return path
        raise


@contextmanager
def open_path(path: str) -> Iterator[Record]:
    with open_source(path) as source:
        yield Record(
            LogReader(source.file, path), source.is_supervised, source.is_still_supervised, source.bundle
        )


@contextmanager
def open_source(path: str) -> Iterator[UnreadRecord]:
    """A log that lies in a state folder may have a live supervisor."""
    folder, name = os.path.split(os.path.realpath(path))
    state, session = StateFolder(os.path.dirname(os.path.dirname(folder))), os.path.basename(folder)

    def is_supervised() -> bool:
        return name == LOG_NAME and state.is_supervised(session)

    # Asked first, or a session that ends meanwhile would look abandoned.
    was_supervised = is_supervised()
    summary = state.summary(session) if name == LOG_NAME else None
    with ExitStack() as stack:
        try:
            file: BinaryIO = stack.enter_context(open(path, "rb"))
            is_bundle = first_bytes(file) == _ZIP
        except OSError as error:
            raise unreadable(path, error) from None
        if not is_bundle:
            yield UnreadRecord(file, was_supervised, is_supervised, None, summary.state if summary else None)
            return
        from fumehood.observer.log.bundle_reader import Bundle

        bundle = Bundle(file if file.seekable() else stack.enter_context(_spooled(file, path)), path)
        stated = bundle.manifest.state if bundle.manifest else None
        log = stack.enter_context(bundle.open_log())
        yield UnreadRecord(log, False, lambda: False, bundle, stated)


@contextmanager
def _spooled(pipe: BinaryIO, name: str) -> Iterator[BinaryIO]:
    """An archive is read from its end."""
    import tempfile

    with tempfile.TemporaryFile() as copy:
        while chunk := pipe.read(1 << 20):
            copy.write(chunk)
            check_growth(name, copy.tell(), copy.tell())
        yield copy
