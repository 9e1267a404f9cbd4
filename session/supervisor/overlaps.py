"""Finds the files that another session changes too, by following its log. Only the same user's count."""

from __future__ import annotations

import os
from contextlib import suppress
from itertools import product
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import are_nested, is_within
from fumehood.base.times import now, seconds_since_epoch
from fumehood.observer.live.recorder import Recorder
from fumehood.observer.log.tail import LogTail
from fumehood.observer.receipt.changed_files import ChangedFiles
from fumehood.policy.model import PRESET, Policy
from fumehood.policy.tool_habits import is_bytecode
from fumehood.state.folder import StateFolder, Summary

if TYPE_CHECKING:
    from fumehood.observer.events import Event

_SKIPPED = ("read", "open", "exec", "exit", "deny", "connect", "change", "content", "seal")
_CLOCK_SLACK_SECONDS = 1  # a file's time is coarse


def _places(policy: Policy) -> list[str]:
    """What presets open, such as caches and an agent's own state, is made to be shared."""
    sources = policy.sources
    own = (
        each for each in policy.allow_write if not sources.get(f"allow-write {each}", "").startswith(PRESET)
    )
    return [*policy.roots, *own]


class _Followed:
    def __init__(self, tail: LogTail) -> None:
        self.tail, self.files = tail, ChangedFiles()
        self.has_ended = False

    def step(self) -> set[str]:
        """The paths in its next events. A record that was removed has no more."""
        paths: set[str] = set()
        try:
            for event in self.tail.step(skip=_SKIPPED):
                paths.update(self.files.add(event))
                self.has_ended |= event["kind"] == "end"
        except OSError:
            self.has_ended = True
        return paths

    def is_behind(self) -> bool:
        return not self.has_ended and self.tail.steps_behind() > 0


class Overlaps:
    """It costs a session next to nothing while no other works in the same place."""

    def __init__(self, state: StateFolder, own: Summary, policy: Policy, recorder: Recorder) -> None:
        self._state, self._summary, self._recorder, self._places = state, own, recorder, _places(policy)
        self._started = seconds_since_epoch(own.started_at)
        self._own: _Followed | None = None
        self._others: dict[str, _Followed] = {}
        self._common: list[str] = []
        self._logged: set[tuple[str, str]] = set()
        self._judged, self._unjudged = {own.session}, set[str]()
        self._listed_at = 0
        with suppress(OSError, FumehoodError):
            self._listed_at = os.stat(state.sessions).st_mtime_ns
            self._unjudged.update(state.uncleared())

    @property
    def has_company(self) -> bool:
        return any(not each.has_ended for each in self._others.values())

    def _find_others(self) -> None:
        """One may have come and gone since the last look, and then only its record is left."""
        state = self._state
        self._unjudged.update(state.uncleared())
        if (changed_at := os.stat(state.sessions).st_mtime_ns) != self._listed_at:
            self._listed_at = changed_at
            for session in set(state.recorded()) - self._judged - self._unjudged:
                with suppress(FileNotFoundError):
                    is_recent = os.stat(state.record(session)).st_mtime > self._started - _CLOCK_SLACK_SECONDS
                    (self._unjudged if is_recent else self._judged).add(session)
        for session in self._unjudged - self._judged:
            # One that is being built has no summary yet.
            if (summary := state.stored_summary(session)) or not state.is_uncleared(session):
                self._judged.add(session)
            if summary and summary.uid == self._summary.uid and self._lived_meanwhile(summary):
                self._follow(session)
        self._unjudged -= self._judged

    def _lived_meanwhile(self, other: Summary) -> bool:
        latest = other.ended_at or other.started_at
        return latest >= self._summary.started_at or (
            other.is_live and self._state.is_supervised(other.session)
        )

    def _follow(self, session: str) -> None:
        with suppress(OSError, ValueError, FumehoodError):
            tail = LogTail(self._state.log(session))
            pairs = product(self._places, _places(Policy.from_json(tail.header["policy"])))
            if common := [max(a, b, key=len) for a, b in pairs if are_nested(a, b)]:
                self._own = self._own or _Followed(LogTail(self._state.log(self._summary.session)))
                self._others[session] = _Followed(tail)
                self._common = [*{*self._common, *common}]

    def _counts(self, path: str) -> bool:
        is_housekeeping = "/.git/" in path or is_bytecode(path)
        return not is_housekeeping and any(is_within(path, place) for place in self._common)

    def look(self) -> bool:
        """Takes one step in each log. True if any has more."""
        with suppress(OSError, FumehoodError):
            self._find_others()
        if not (own := self._own):
            return False
        own_news = own.step() if own.is_behind() else set()
        events: list[Event] = []
        for session, other in self._others.items():
            news = own_news | other.step() if other.is_behind() else own_news
            for path in sorted(
                each for each in news if each in own.files.paths and each in other.files.paths
            ):
                if (path, session) not in self._logged and self._counts(path):
                    self._logged.add((path, session))
                    events.append({"kind": "overlap", "time": now(), "path": path, "session": session})
        if events:
            self._recorder.log.add(events)
        return any(each.is_behind() for each in (own, *self._others.values()))

    def finish(self) -> None:
        """Once this session changes nothing more. It does not wait for what others add meanwhile."""
        if self.look() and self._own:
            for _ in range(max(each.tail.steps_behind() for each in (self._own, *self._others.values()))):
                self.look()
