"""What `archive`, `query`, `blame` and `exposure` share."""

import argparse
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from fumehood.base.errors import FumehoodError
from fumehood.base.files import say
from fumehood.base.text import counted, printable
from fumehood.cli.extras import needing
from fumehood.cli.invocation import Invocation, Parser, not_empty
from fumehood.state.folder import StateFolder

if TYPE_CHECKING:
    from fumehood.fleet.archive.places import Place
    from fumehood.fleet.tables.database import Database

_MOST_FAULTS = 100


def warn_if_absent(state: StateFolder) -> None:
    """A misspelt --state-dir must not pass for a quiet host."""
    if not os.path.isdir(state.sessions):
        say(f"fumehood: {printable(state.path)} holds no records; check --state-dir\n")


def add_source(parser: Parser) -> None:
    parser.add_argument(
        "--from",
        dest="archive",
        type=not_empty,
        metavar="DEST",
        help="an archive's folder or s3:// URL; default: the records on this host",
    )
    parser.add_json()


def open_place(destination: str) -> "Place":
    if destination.startswith("s3://"):
        with needing("s3", "s3://"):
            from fumehood.fleet.archive.bucket import Bucket
        return Bucket(destination)
    from fumehood.fleet.archive.places import Folder

    return Folder(destination)


@contextmanager
def progress_bar(doing: str) -> Iterator[Callable[[int], Callable[[], object]]]:
    """It shows on a terminal, once a second has passed."""
    with ExitStack() as stack:

        def start(total: int) -> Callable[[], object]:
            if not (total and sys.stderr.isatty()):
                return lambda: None
            from tqdm import tqdm

            return stack.enter_context(
                tqdm(desc=doing, total=total, unit=" records", delay=1, leave=False)
            ).update

        yield start


@contextmanager
def open_database(
    invocation: Invocation, options: argparse.Namespace, tables: Collection[str]
) -> Iterator[tuple["Database", Callable[[], str]]]:
    """With a function to call once the answer is kept. That gives its coverage, and frees the cache."""
    from fumehood.fleet.archive.layout import table_files
    from fumehood.fleet.tables.coverage import coverage
    from fumehood.fleet.tables.database import Database
    from fumehood.fleet.tables.engine import connect
    from fumehood.fleet.tables.local import local_files

    with connect() as (connection, scratch), ExitStack() as held:
        if place := open_place(options.archive) if options.archive else None:
            place.serve(connection)
            try:
                files = table_files(place, {"sessions", *tables})
            except OSError as error:
                raise FumehoodError(
                    f"{error.filename} cannot be read: {error.strerror}",
                    "An archive is private to whoever wrote it. Run this as that user, or have it shared.",
                ) from None
        else:
            warn_if_absent(invocation.state(options))
            with progress_bar("reading") as progress:
                files = held.enter_context(
                    local_files(invocation.state(options), connection, scratch, progress)
                )
        database = Database(connection, files)

        def count() -> tuple[str, list[str]]:
            with connect() as (other, _):
                if place:
                    place.serve(other)
                counter = Database(other, files)
                return coverage(counter, tables), counter.faults

        # Meanwhile, since each of the two has steps that use one core.
        counting = held.enter_context(ThreadPoolExecutor()).submit(count)

        def finish() -> str:
            line, faults = counting.result()
            database.faults = [*dict.fromkeys((*database.faults, *faults))]
            held.close()
            return line

        yield database, finish


def to_the_second(time: str | None) -> str:
    return f"{time[:19]}Z" if time else "at an unknown time"


def session_in_words(row: Mapping[str, Any]) -> str:
    name, user = f" ({row['name']})" * bool(row["name"]), f" as {row['user']}" * bool(row["user"])
    return f"session {row['session']}{name} on {row['host']}{user}" + ", INCOMPLETE" * (not row["complete"])


def say_limits(database: "Database", line: str, *, as_json: bool) -> None:
    """After the answer: what it was made from, and what was left out."""
    if database.faults:
        line += f"; ROWS ARE MISSING from {counted(len(database.faults), 'damaged file')}"
    if not as_json:
        print(line)
    sys.stdout.flush()
    notes = [*database.faults[:_MOST_FAULTS], *[f"this is an answer {line}"] * as_json]
    if (more := len(database.faults) - _MOST_FAULTS) > 0:
        notes.insert(_MOST_FAULTS, f"left out {counted(more, 'more file')}")
    say("".join(f"fumehood: {printable(note)}\n" for note in notes))
