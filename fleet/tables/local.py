"""The rows of this host's records. They are kept as Parquet between queries, since a fold is slow.

The cache lies in the caller's part of the state folder: a session could read and forge one in ~/.cache.
"""

import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import duckdb

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_json, remove_file, replace_json
from fumehood.base.version import VERSION
from fumehood.fleet.own_folder import own_folder
from fumehood.fleet.tables.database import Files
from fumehood.fleet.tables.engine import Connection
from fumehood.fleet.tables.parquet import NewRows
from fumehood.fleet.tables.rows import RecordRows
from fumehood.fleet.tables.schema import TABLES
from fumehood.state.folder import StateFolder

# Is told how many records have to be read, and gives a function to call after each.
Progress = Callable[[int], Callable[[], object]]
_LIVE = "live"


def _stamps(state: StateFolder) -> dict[str, dict[str, str]]:
    """Of each log that the caller may read now. In parts, so that one new session rewrites few rows."""
    parts: defaultdict[str, dict[str, str]] = defaultdict(dict)
    live = set(state.uncleared())
    for session in state.recorded():
        part = _LIVE if session in live else f"{ord(session[0]):x}"
        try:
            status = os.stat(log := state.log(session))
        except PermissionError:
            continue
        except OSError:
            if part != _LIVE and os.path.isdir(state.record(session)):
                parts[part][session] = "no log"
            continue
        if os.access(log, os.R_OK) and (status.st_size or part != _LIVE):
            is_supervised = part == _LIVE and state.is_supervised(session)
            parts[part][session] = f"{status.st_size} {status.st_ctime_ns} {is_supervised}"
    return parts


class _Part:
    def __init__(self, folder: str, wanted: dict[str, str]) -> None:
        self._folder, self._wanted = folder, wanted
        self._stored: dict[str, str] = {}
        self.faults: dict[str, str] = {}
        with suppress(OSError, ValueError, TypeError, KeyError):
            index = read_json(f"{folder}/stamps.json")
            if (index["version"], index["tables"], index["files"]) == (VERSION, TABLES, self._file_stamps()):
                self._stored, self.faults = dict(index["stamps"]), dict(index["faults"])
        self.unread = [session for session, stamp in wanted.items() if self._stored.get(session) != stamp]

    def file(self, table: str) -> str:
        return f"{self._folder}/{table}.parquet"

    def _file_stamps(self) -> list[int]:
        return [os.stat(self.file(table)).st_ctime_ns for table in TABLES]

    def update(self, state: StateFolder, new: Callable[[], NewRows], advance: Callable[[], object]) -> None:
        if self._stored == self._wanted:
            return
        rows, dropped = new(), {*self.unread, *(self._stored.keys() - self._wanted.keys())}
        self.faults = {session: text for session, text in self.faults.items() if session not in dropped}
        for session in self.unread:
            try:
                record = RecordRows.read(state.log(session), is_supervised=state.is_supervised(session))
                rows.add(session, record)
                if record.damage:
                    self.faults[session] = f"session {session} lacks rows: {record.damage}"
            except FumehoodError as error:
                self.faults[session] = f"left out session {session}: {error.cause}"
            advance()
        if not self._stored:
            shutil.rmtree(self._folder, ignore_errors=True)
            os.mkdir(self._folder, 0o700)
        remove_file(f"{self._folder}/stamps.json")
        for table in TABLES:
            file = self.file(table)
            rows.write(table, f"{file}.new", [file] if self._stored else [], dropped=dropped)
            os.replace(f"{file}.new", file)
        index = {"version": VERSION, "tables": TABLES, "files": self._file_stamps()}
        replace_json(f"{self._folder}/stamps.json", index | {"stamps": self._wanted, "faults": self.faults})


def _updated(state: StateFolder, folder: str, new: Callable[[], NewRows], progress: Progress) -> Files:
    stamps = _stamps(state)
    for name in set(os.listdir(folder)) - stamps.keys():
        shutil.rmtree(f"{folder}/{name}")
    parts = [_Part(f"{folder}/{name}", wanted) for name, wanted in stamps.items()]
    advance = progress(sum(len(part.unread) for part in parts))
    for part in parts:
        part.update(state, new, advance)
    faults: Iterable[str] = (text for part in parts for text in part.faults.values())
    return Files({table: [part.file(table) for part in parts] for table in TABLES}, list(faults))


@contextmanager
def local_files(
    state: StateFolder, connection: Connection, scratch: str, progress: Progress
) -> Iterator[Files]:
    """No other query changes them meanwhile."""
    new = partial(NewRows, connection, scratch)
    with ExitStack() as held:
        try:
            files = _updated(state, held.enter_context(own_folder(state, "tables")), new, progress)
        except (OSError, ImportError, duckdb.IOException):
            # As on a full or read-only disk. The answer is the same, and slower the next time.
            os.mkdir(folder := f"{scratch}/tables")
            files = _updated(state, folder, new, progress)
        yield files
