"""Delivers each event of each record at least once. The cursor moves only after a delivery."""

import os
import socket
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import takewhile

from fumehood.base.errors import FumehoodError, explain
from fumehood.base.text import counted
from fumehood.fleet.stream.cursor import Cursor, Position
from fumehood.fleet.stream.lines import MISSED, Fields, Format, Line, text_of
from fumehood.fleet.stream.source import Source, missed
from fumehood.observer.log.reader import ending_of
from fumehood.observer.metrics import shippers
from fumehood.service.access import responders_of
from fumehood.state import deletions
from fumehood.state.folder import StateFolder

_POLL_SECONDS, _SAVE_SECONDS = 0.2, 1.0
# What a round gives to logs that are behind, before it looks at the live ones again.
_CATCH_UP_SECONDS = 0.3
_BATCH_LINES = 2000
# A folder's time is coarse, so a change just after a look may leave it as it was.
_SETTLED_SECONDS = 2


class Follower:
    def __init__(
        self,
        state: StateFolder,
        cursor: Cursor,
        form: type[Format],
        deliver: Callable[[Sequence[Line]], None],
    ) -> None:
        self._state, self._cursor, self._form, self._deliver = state, cursor, form, deliver
        self._sources: dict[str, Source] = {}
        self._others: set[str] = set()  # that the caller may not read
        self._reasons: dict[str, str] = {}  # why a record was deleted
        self._listed: tuple[int, ...] | None = None
        # Read but not yet delivered, with the positions that they lead to. None is a log's end.
        self._batch: list[Line] = []
        self._reached: dict[str, Position | None] = {}
        # Cursors of one name in two folders must not share a series.
        path = os.path.abspath(cursor.path or "/")
        self._name = f"{shippers.name_for(os.path.basename(path))}-{zlib.crc32(os.fsencode(path)) >> 16:04x}"
        stored = shippers.load(state.metrics, shippers.FOLLOWER).get(self._name)
        self._looked_at, self.missed = stored or (time.time(), 0)
        # By session that is not done: all of its events up to this time have been read.
        self._caught_up = dict.fromkeys(cursor.open, self._looked_at)
        self._save_at = 0.0

    def run_once(self) -> None:
        """Session by session, the one that was written to longest ago first."""
        self._save()
        started = self._discover()
        for session in list(self._caught_up):
            size = self._size(session)
            while not self._step(session) and self._sources[session].position.offset < size:
                pass
        self._flush()
        self._caught_up = dict.fromkeys(self._caught_up, started)
        self._save()

    def follow(self) -> None:
        self._save()
        while True:
            self._discover()
            live = set(self._state.uncleared())
            behind = [each for each in list(self._caught_up) if each not in live or not self._step(each)]
            self._flush()
            until = time.monotonic() + _CATCH_UP_SECONDS
            for session in sorted(behind, key=lambda each: each not in live):
                while time.monotonic() < until and not self._step(session):
                    pass
            self._flush()
            if not behind:
                time.sleep(_POLL_SECONDS)

    def _size(self, session: str) -> int:
        with suppress(OSError):
            return os.stat(self._state.log(session)).st_size
        return 0

    def _written_at(self, session: str) -> int:
        with suppress(OSError):
            return os.stat(self._state.log(session)).st_mtime_ns
        return 0

    def _has_news(self) -> bool:
        times = []
        for path in (self._state.sessions, deletions.path_of(self._state)):
            with suppress(FileNotFoundError):
                times.append(os.stat(path).st_mtime_ns)
        before, self._listed = self._listed, tuple(times)
        if time.time() - max(times, default=0) / 1e9 < _SETTLED_SECONDS:
            self._listed = None
        return before != tuple(times)

    def _discover(self) -> float:
        """Returns when it looked."""
        cursor, state, started = self._cursor, self._state, time.time()
        if self._has_news():
            # In this order: a record that is no longer listed is among the deletions by then.
            listed = set(state.recorded())
            new = (listed | self._deleted()) - cursor.done - self._caught_up.keys() - self._others
            for session in sorted(new, key=self._written_at):
                if self._may_have_started(session):
                    self._caught_up[session] = self._looked_at
                    cursor.open[session] = Position()
                else:
                    self._listed = None
            cursor.done &= listed
            self._others &= listed
        self._looked_at = started
        return started

    def _may_have_started(self, session: str) -> bool:
        """A start that fails takes its record away again. One that succeeds gives it a summary."""
        try:
            os.stat(self._state.summary_path(session))
        except FileNotFoundError:
            is_there = not self._state.is_uncleared(session) and os.path.isdir(self._state.record(session))
            return is_there or session in self._reasons
        except OSError:
            pass
        return True

    def _deleted(self) -> set[str]:
        """Those of the caller's since the last look. The first look only takes note of the count."""
        cursor, latest = self._cursor, deletions.latest_first(self._state)
        if (seen := cursor.deletions) is None:
            cursor.deletions = next((each.number for each in latest), 0)
            return set()
        news = list(takewhile(lambda each: each.number != seen, latest))
        if news and (unlisted := news[-1].number - seen - 1) > 0:
            text = f"{counted(unlisted, 'record was', 'records were')} deleted too long ago to be named"
            self._tell(None, missed("deleted", text, seen))
            self._flush()
        cursor.deletions = news[0].number if news else seen
        own = [each for each in news if each.session not in cursor.done and self._could_read(each.uid)]
        self._reasons |= {each.session: f" by {each.reason} at {each.time}" for each in own}
        return {each.session for each in own}

    def _could_read(self, owner: int | None) -> bool:
        return os.geteuid() in (0, owner) or responders_of(self._state) in (os.getegid(), *os.getgroups())

    def _tell(self, session: str | None, notice: Fields) -> None:
        if session in self._sources:
            self._batch += self._sources[session].lines(notice)
            return
        host = socket.gethostname()
        objects = self._form(host, session, None).objects(notice)
        self._batch += [Line(host, session, notice, text_of(each)) for each in objects]

    def _step(self, session: str) -> bool:
        """Whether the log has been read as far as it goes."""
        state, started, is_at_end = self._state, time.time(), True
        # Asked first, or the last lines could come between the read and the question.
        is_final = not state.is_uncleared(session)
        position = self._reached.get(session) or self._cursor.open[session]
        try:
            if session not in self._sources:
                self._sources[session] = Source(state.log(session), session, position, self._form)
            source = self._sources[session]
            self._batch += source.step(is_final=is_final)
            is_at_end = source.is_at_end
            if is_final and is_at_end and self._lacks_its_end(session):
                cut = "the log is cut off before the session's end"
                self._tell(session, missed("damaged", cut, source.position.seq))
            self._reached[session] = None if is_final and is_at_end else source.position
        except PermissionError:
            self._others.add(session)
            self._reached[session] = None
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, FumehoodError) as error:
            self._tell(session, self._loss(session, error, position.seq))
            self._reached[session] = None
        if self._reached[session] is None:
            del self._caught_up[session]
            self._sources.pop(session, None)
            self._reasons.pop(session, None)
        elif is_at_end:
            self._caught_up[session] = started
        if len(self._batch) >= _BATCH_LINES:
            self._flush()
        return is_at_end

    def _lacks_its_end(self, session: str) -> bool:
        """An abandoned session never had one."""
        if ending_of(self._state.log(session))[0]:
            return False
        return bool((summary := self._state.stored_summary(session)) and summary.state == "exited")

    def _loss(self, session: str, error: Exception, seq: int) -> Fields:
        if not isinstance(error, FileNotFoundError):
            return missed("damaged", explain(error).cause, seq)
        unread = "any of it was read" if seq < 0 else f"it was read past event {seq}"
        return missed(
            "deleted", f"the record was deleted{self._reasons.get(session, '')} before {unread}", seq
        )

    def _flush(self) -> None:
        if self._batch:
            self._deliver(self._batch)
        self.missed += sum(line.event["kind"] == MISSED for line in self._batch)
        for session, position in self._reached.items():
            if position is not None:
                self._cursor.open[session] = position
                continue
            del self._cursor.open[session]
            if session not in self._others:
                self._cursor.done.add(session)
        self._batch, self._reached = [], {}
        if time.monotonic() >= self._save_at:
            self._save()

    def _save(self) -> None:
        self._save_at = time.monotonic() + _SAVE_SECONDS
        if self._cursor.deletions is None:
            self._deleted()
        self._cursor.save()
        if self._cursor.path:
            progress = shippers.Progress(min([self._looked_at, *self._caught_up.values()]), self.missed)
            shippers.store(self._state.metrics, shippers.FOLLOWER, self._name, progress)
