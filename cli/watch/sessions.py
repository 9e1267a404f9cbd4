"""What the view knows of the sessions. It reads their records and cgroups, and changes nothing."""

from __future__ import annotations

import os
import time
from collections import Counter, deque
from contextlib import suppress
from typing import TYPE_CHECKING

import psutil

from fumehood.base.errors import FumehoodError
from fumehood.enforce.resolve.git import branch
from fumehood.linux.processes import describe
from fumehood.observer.log.tail import LogTail
from fumehood.observer.receipt.changed_files import ChangedFiles
from fumehood.observer.replay.events import Actors
from fumehood.service.teardown import cgroup_in, followed_in, member_pids
from fumehood.state.folder import StateFolder, Summary

if TYPE_CHECKING:
    from fumehood.observer.events import Deny, Event
    from fumehood.protocol.messages import WaitingAsk

KEPT_EVENTS, _KEPT_DENIALS, _KEPT_ENDED = 1000, 200, 20
_TURN_SECONDS, _MEASURE_SECONDS, _REREAD_SECONDS = 0.1, 2.0, 10.0
_NO_ACTIVITY = ("usage", "overlap")


class WatchedSession:
    def __init__(self, state: StateFolder, summary: Summary) -> None:
        """Raises OSError or FumehoodError."""
        self._state, self.summary, self.id = state, summary, summary.session
        self._tail = LogTail(state.log(self.id))
        self._manifest = state.manifest(self.id)
        self._cgroup = cgroup_in(self._manifest)
        self.header, self.actors = self._tail.header, Actors(self._tail.header)
        self.events: deque[Event] = deque(maxlen=KEPT_EVENTS)
        self.event_count = self.change_count = self.denied = 0
        self.active_at = summary.started_at
        self.files = ChangedFiles()
        self.denials: dict[tuple[str, str], Deny] = {}  # the latest for each target, oldest first
        self.limits: Counter[str] = Counter()
        self.overlaps: dict[str, dict[str, None]] = {}  # the paths, by the other session
        self.asks: list[WaitingAsk] = []  # in full, as the supervisor tells them
        self.has_ask_news = False
        self.branch: str | None = None
        self.ports: dict[int, str | None] = {}  # each with where it is published
        self.cpu_percent: int | None = None
        self.memory: int | None = None
        self._published: dict[int, str | None] = {}
        self._has_listened = False
        self._summary_time = 0
        self._cpu: tuple[float, int] | None = None
        self._measured = (-1, 0.0)  # the count of events, and the time
        self.is_behind, self.is_uncleared = False, True

    @property
    def name(self) -> str:
        return self.summary.name or self.id

    @property
    def place(self) -> str:
        """Only an attached session can lack a root."""
        return self.header["roots"][0] if self.header["roots"] else self.header["attached"]["cgroup"]

    @property
    def is_left_over(self) -> bool:
        return self.summary.state == "abandoned" and self.is_uncleared

    @property
    def needs_a_look(self) -> bool:
        return bool(self.denied or self.limits or self.overlaps)

    def _take(self, event: Event) -> None:
        self.events.append(event)
        self.event_count += 1
        self.change_count += bool(self.files.add(event))
        self.active_at = self.active_at if event["kind"] in _NO_ACTIVITY else event["time"]
        match event["kind"]:
            case "exec":
                self.actors.note(event)
            case "deny" if event["enforced"]:
                self.denied += event["count"]
                self.denials.pop(key := (event["denied"], event["target"]), None)
                self.denials[key] = event
                if len(self.denials) > _KEPT_DENIALS:
                    del self.denials[next(iter(self.denials))]
            case "ask" | "decision":
                self.has_ask_news = True
            case "limit":
                self.limits[event["limit"]] += event["count"]
            case "overlap":
                self.overlaps.setdefault(event["session"], {})[event["path"]] = None
            case "container":
                self._manifest = self._state.manifest(self.id)
            case "listen":
                self._has_listened = True
            case "publish":
                self._published[event["port"]] = event["published"]

    def follow(self, deadline: float) -> bool:
        """True if its log had news. Past the deadline it takes one step, and the rest waits."""
        before, self.is_behind = self.event_count, False
        with suppress(OSError):
            while steps := self._tail.steps_behind():
                for event in self._tail.step(skip=("seal", "read", "open", "content")):
                    self._take(event)
                self.is_behind = steps > 1
                if time.monotonic() > deadline:
                    break
        return self.event_count > before

    def check_state(self) -> bool:
        """True if it has changed. The summary is read only when its file or its supervisor has."""
        try:
            changed_at = os.stat(self._state.summary_path(self.id)).st_mtime_ns
        except OSError:
            changed_at = -1
        is_orphan = self.summary.is_live and not self._state.is_supervised(self.id)
        if changed_at == self._summary_time and not is_orphan:
            return False
        before, self._summary_time = self.summary, changed_at
        self.summary = self._state.summary(self.id) or before._replace(state="removed")
        self.has_ask_news |= self.summary.asks_waiting != len(self.asks)
        if not self.summary.is_live:
            self.asks = []
        return self.summary != before

    def pids(self) -> list[int]:
        with suppress(OSError):
            return member_pids(self._manifest)
        return []

    def measure(self, *, with_cpu: bool) -> bool:
        """True if a figure has changed. A session that has not run since the last look costs one read."""
        before, moment = (self.cpu_percent, self.memory, self.ports, self.branch), time.monotonic()
        has_run = self._measured[0] != self.event_count
        if with_cpu:
            used = self._cgroup.figure("cpu.stat", "usage_usec") if self._cgroup else None
            if used is not None and (followed := followed_in(self._manifest)):
                used += followed.cpu_microseconds()
            earlier, self._cpu = self._cpu, None if used is None else (moment, used)
            self.cpu_percent = None
            if earlier and used is not None:
                self.cpu_percent = round((used - earlier[1]) / 1e4 / (moment - earlier[0]))
            has_run |= bool(earlier) and (self.cpu_percent != 0)
        # Someone outside may check out another branch.
        if has_run or (with_cpu and moment > self._measured[1] + _REREAD_SECONDS):
            with suppress(OSError):
                self.branch = next(map(branch, self.header["roots"]), None)
            self._measured = self.event_count, moment
        if has_run:
            pids = self.pids()
            self.memory = sum(map(_memory_of, pids)) if self._cgroup and self._cgroup.is_populated() else None
            listening = (each["listening"] for each in describe(pids if self._has_listened else ()))
            ports = sorted({each["port"] for found in listening for each in found})
            self.ports = {port: self._published.get(port) for port in ports}
        return (self.cpu_percent, self.memory, self.ports, self.branch) != before


def _memory_of(pid: int) -> int:
    with suppress(psutil.Error):
        return psutil.Process(pid).memory_info().rss
    return 0


def _urgency(session: WatchedSession) -> tuple[int, str]:
    if session.asks:
        return 0, session.asks[0]["asked_at"]
    live_rank = 2 if session.needs_a_look else 3
    ranks = {"abandoned": 1 if session.is_left_over else 4, "running": live_rank, "kept": live_rank}
    return ranks.get(session.summary.state, 4), session.summary.started_at


class Sessions:
    """The user's live sessions, or for root everyone's, and the last few that ended while it looked."""

    def __init__(self, state: StateFolder) -> None:
        self._state = state
        self.by_id: dict[str, WatchedSession] = {}
        self._passed_over: set[str] = set()
        self._cpu_at = 0.0

    def add(self, session: str) -> WatchedSession | None:
        """One that is being built has no summary yet, and is tried again."""
        try:
            os.stat(self._state.summary_path(session))
            summary = self._state.summary(session)
            if summary and os.getuid() in (0, summary.uid):
                self.by_id[session] = watched = WatchedSession(self._state, summary)
                watched.measure(with_cpu=False)
                return watched
        except FileNotFoundError:
            return None
        except (OSError, FumehoodError):
            pass
        self._passed_over.add(session)
        return None

    def poll(self) -> bool:
        """True if anything is to be shown anew. Raises FumehoodError if the state folder is closed."""
        live, moment = set(self._state.uncleared()), time.monotonic()
        self._passed_over &= live
        has_news = any([self.add(each) for each in live - self.by_id.keys() - self._passed_over])  # noqa: C419
        with_cpu = moment >= self._cpu_at
        self._cpu_at = moment + _MEASURE_SECONDS if with_cpu else self._cpu_at
        for session in self.by_id.values():
            has_events = session.follow(moment + _TURN_SECONDS)
            has_new_state = session.summary.state not in ("exited", "removed") and session.check_state()
            if has_events or has_new_state or with_cpu:
                has_news |= session.measure(with_cpu=with_cpu)
            has_news |= has_events or has_new_state or session.is_uncleared != (session.id in live)
            session.is_uncleared = session.id in live
        for session in self.by_id.values() if has_news else ():
            self._tell_others_of_overlaps(session)
        ended = [each for each in self.by_id.values() if each.id not in live]
        for session in sorted(ended, key=lambda each: each.active_at)[:-_KEPT_ENDED]:
            del self.by_id[session.id]
        return has_news

    def _tell_others_of_overlaps(self, session: WatchedSession) -> None:
        """The other may be idle, or have ended before the second change."""
        for name, paths in session.overlaps.items():
            if (other := self.by_id.get(name)) and len(other.overlaps.get(session.id, ())) < len(paths):
                other.overlaps.setdefault(session.id, {}).update(paths)

    def in_order(self) -> list[WatchedSession]:
        """Those that need a person first."""
        return sorted(self.by_id.values(), key=_urgency)

    def name_of(self, session: str) -> str:
        return self.by_id[session].name if session in self.by_id else session
