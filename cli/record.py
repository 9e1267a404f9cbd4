"""The RECORD argument: finds the effect log that it names, and opens it."""

import argparse
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.cli.invocation import Invocation, Parser, not_empty
from fumehood.observer.log_reader import LogReader, unreadable
from fumehood.session.state import StateFolder


class Record(NamedTuple):
    log: LogReader
    is_supervised: bool  # just before the log was opened
    is_still_supervised: Callable[[], bool] = lambda: False


def add_record(parser: Parser) -> None:
    parser.add_argument(
        "record", type=not_empty, metavar="RECORD", help="a session, or the path of an effect log"
    )


def open_record(invocation: Invocation, options: argparse.Namespace) -> AbstractContextManager[Record]:
    return open_path(_locate(invocation, options))


def _locate(invocation: Invocation, options: argparse.Namespace) -> str:
    reference: str = options.record
    # A system without uids has no sessions.
    if "/" in reference or not hasattr(os, "getuid"):
        return reference
    # A session comes first, so that a file which an agent named `last` is not taken for its record.
    state = invocation.state(options)
    try:
        return state.log(invocation.find(state, reference).session)
    except FumehoodError:
        if os.path.isfile(reference):
            return reference
        raise


@contextmanager
def open_path(path: str) -> Iterator[Record]:
    """A log that lies in a state folder may have a live supervisor."""
    folder = os.path.dirname(os.path.realpath(path))
    state = StateFolder(os.path.dirname(os.path.dirname(folder)))

    def is_supervised() -> bool:
        return state.is_supervised(os.path.basename(folder))

    # Asked first, or a session that ends meanwhile would look abandoned.
    was_supervised = is_supervised()
    try:
        file = open(path, "rb")  # noqa: SIM115 - the caller's own OSErrors are not about this file
    except OSError as error:
        raise unreadable(path, error) from None
    with file:
        yield Record(LogReader(file, path), was_supervised, is_supervised)
