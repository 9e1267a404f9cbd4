"""Copies the ended sessions that an archive lacks.

No two writers share a file, so they need no lock between them. A session's bundle is put last, and says that
the rest is there. Rows that an interrupted run left are found, and not added again.
"""

import json
import os
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress

import duckdb

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_text
from fumehood.base.hashing import sha256
from fumehood.fleet.archive import layout
from fumehood.fleet.archive.places import Place
from fumehood.fleet.own_folder import own_folder
from fumehood.fleet.tables.engine import Connection, damaged_among, first_line, rows_in
from fumehood.fleet.tables.parquet import NewRows
from fumehood.fleet.tables.rows import RecordRows
from fumehood.fleet.tables.schema import TABLES
from fumehood.observer.log.reader import LogReader
from fumehood.observer.metrics import shippers
from fumehood.state import archives
from fumehood.state.folder import StateFolder

# So that a run which is killed early has still got something done.
_SESSIONS_AT_ONCE = 500


def _writer_name(state: StateFolder) -> str:
    """Machines that were cloned share a host name and a machine id, but not a boot's id."""
    boot = read_text("/proc/sys/kernel/random/boot_id")
    facts = boot, socket.gethostname(), os.stat(state.sessions)[1:3], os.geteuid()
    return sha256(ascii(facts).encode()).hexdigest()[:12]


class Archiver:
    def __init__(
        self,
        state: StateFolder,
        place: Place,
        engine: tuple[Connection, str],
        make_bundle: Callable[[str, str], object],
    ) -> None:
        """`make_bundle` is given the path of a log, and that of the bundle to write."""
        self._state, self._place, self._make_bundle = state, place, make_bundle
        self._connection, self._scratch = engine
        self._name = os.urandom(6).hex()
        self.added: list[str] = []
        self.there: set[str] = set()  # with those that were added
        self.failed: dict[str, str] = {}
        self.notes: list[str] = []
        self.live = 0

    def run(self, progress: Callable[[int], Callable[[], object]]) -> None:
        started, state = time.time(), self._state
        if not layout.is_archive(self._place):
            with open(marker := f"{self._scratch}/marker", "w") as file:
                json.dump({"format": layout.FORMAT}, file)
            self._place.put(marker, layout.MARKER)
        if not os.path.isdir(state.sessions):
            return
        with ExitStack() as held:
            # Runs under one name must take turns. With no folder to lock, this one keeps its random name.
            with suppress(OSError):
                held.enter_context(own_folder(state, "archiving"))
                self._name = _writer_name(state)
            lacking = self._lacking()
            self._note_progress(None)
            advance = progress(sum(map(len, lacking.values())))
            for part, sessions in sorted(lacking.items()):
                for start in range(0, len(sessions), _SESSIONS_AT_ONCE):
                    self._copy(part, sessions[start : start + _SESSIONS_AT_ONCE], advance)
                    self._note_progress(None)
            self._note_progress(None if self.failed else started)

    def _note_progress(self, caught_up_at: float | None) -> None:
        """For `prune` and the metrics, which believe root alone."""
        if os.geteuid() != 0:
            return
        archives.note(self._state, self._place.url, self.there)
        folder, name = self._state.metrics, shippers.name_for(self._place.url)
        if caught_up_at or name not in shippers.load(folder, shippers.ARCHIVE):
            shippers.store(folder, shippers.ARCHIVE, name, shippers.Progress(caught_up_at or time.time()))

    def _ended(self) -> Iterator[tuple[str, str]]:
        """Each with its partition."""
        for session in self._state.recorded():
            try:
                with open(path := self._state.log(session), "rb") as file:
                    # Until it has been cleared up, the reaper may add to it.
                    if self._state.is_uncleared(session):
                        self.live += 1
                        continue
                    header = LogReader(file, path, checks_chain=False).header
                yield session, layout.partition(header["started_at"], header["host"])
            except PermissionError:
                pass
            except OSError as error:
                if not self._state.is_uncleared(session):
                    self._fail(session, f"{error.filename}: {error.strerror}")
            except FumehoodError as error:
                self._fail(session, error.cause)

    def _fail(self, session: str, cause: str) -> None:
        if os.path.isdir(self._state.record(session)):
            self.failed[session] = cause

    def _lacking(self) -> dict[str, list[str]]:
        by_part = defaultdict[str, list[str]](list)
        for session, part in self._ended():
            by_part[part].append(session)
        for part, sessions in by_part.items():
            keys = set(self._place.keys(folder := layout.bundle_folder(part)))
            self.there.update(each for each in sessions if f"{folder}/{each}.zip" in keys)
        return {
            part: [each for each in sessions if each not in self.there] for part, sessions in by_part.items()
        }

    def _copy(self, part: str, sessions: list[str], advance: Callable[[], object]) -> None:
        rows = NewRows(self._connection, self._scratch)
        for session in sessions:
            try:
                rows.add(session, record := RecordRows.read(self._state.log(session)))
                if record.damage:
                    self.notes.append(f"session {session} is copied as it is: {record.damage}")
            except FumehoodError as error:
                self._fail(session, error.cause)
        # `sessions` goes last, so that a session which an answer counts has all its rows.
        for table in filter(rows.has_any, reversed(TABLES)):
            self._add_rows(table, layout.table_folder(table, part), rows)
        for session in sessions:
            if session not in self.failed:
                self._add_bundle(session, f"{layout.bundle_folder(part)}/{session}.zip")
            advance()

    def _add_rows(self, table: str, folder: str, rows: NewRows) -> None:
        """Each writer has one file in a folder, and replaces it. Many small files would slow each query."""
        place, key = self._place, f"{folder}/{self._name}{layout.PARQUET}"
        files = [f"{place.url}/{each}" for each in place.keys(folder) if each.endswith(layout.PARQUET)]
        damaged = damaged_among(self._connection, table, files)
        if (own := f"{place.url}/{key}") in damaged:
            # It may only have been out of reach. That would show here, and end the run.
            place.read(key)
            if damaged_among(self._connection, table, [own]):
                place.rename(key, f"{key}.{os.urandom(2).hex()}{layout.SET_ASIDE}")
                self.notes.append(f"set aside {own}: {damaged[own]}")
            else:
                del damaged[own]
        sound = [each for each in files if each not in damaged]
        try:
            present = rows_in(self._connection, table, sound).project("session").distinct().fetchall()
            output = f"{self._scratch}/{table}{layout.PARQUET}"
            rows.write(table, output, [own] * (own in sound), skipped=[each for (each,) in present])
        except duckdb.Error as error:
            raise FumehoodError(f"{own} cannot be made: {first_line(error)}", "Run it again.") from None
        place.put(output, key)

    def _add_bundle(self, session: str, key: str) -> None:
        try:
            self._make_bundle(self._state.log(session), bundle := f"{self._scratch}/bundle.zip")
        except FumehoodError as error:
            self._fail(session, error.cause)
            return
        self._place.put(bundle, key)
        self.added.append(session)
        self.there.add(session)
