"""Stores what a supervisor publishes: the summary for `ls`, and the counters for `metrics`."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from fumehood.observer.metrics.counter_files import SessionMetrics
from fumehood.service.build import Parts
from fumehood.service.record_files import clearing_lock
from fumehood.service.teardown import is_enforced
from fumehood.state.folder import Summary

if TYPE_CHECKING:
    from fumehood.protocol.verbs import Close, Publish

_Both = tuple[Summary, SessionMetrics]


class StatusWriter:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._session = parts, parts.terms.session
        self._counters = parts.terms.state.counters
        self.written: _Both | None = None
        self._number = -1
        self._writer: int | None = None
        self._has_writer_failed = False

    def completed(self, message: Publish | Close) -> _Both:
        """With what only root knows. Whose record it is, is not the supervisor's to say."""
        parts = self._parts
        summary = Summary(**message["summary"])  # type: ignore[arg-type]
        metrics = SessionMetrics(**message["metrics"])  # type: ignore[arg-type]
        own = {"session": self._session, "name": parts.plan.name, "uid": parts.terms.owner.uid}
        return summary._replace(**own), metrics._replace(  # type: ignore[arg-type]
            gauges={**metrics.gauges, "record_bytes": self._counters.record_bytes(self._session)},
            pins=parts.manifest.pins,
            # At first the canary has just shown it.
            attached=is_enforced(parts.current_manifest, self.written[1].attached) if self.written else True,
        )

    def _store(self, summary: Summary, metrics: SessionMetrics) -> None:
        self._counters.publish(self._session, metrics)
        self._parts.files.write_summary(summary)

    def _store_from_a_fork(self, summary: Summary, metrics: SessionMetrics) -> None:
        # Should the monitor die, no reaper merges the counters while this write can still land.
        with clearing_lock(self._parts.terms.state, self._session):
            self._store(summary, metrics)

    @property
    def is_writing(self) -> bool:
        return self._writer is not None

    def _collect_writer(self, *, wait: bool) -> bool:
        """False while one still runs."""
        if self._writer and (outcome := self._parts.workers.outcome(self._writer, wait=wait)) is not None:
            self._writer, self._has_writer_failed = None, not outcome
        return self._writer is None

    def _store_in_the_writers_place(self, both: _Both) -> None:
        """On a full disk the session goes on, and its reserve makes room to tell of the losses."""
        try:
            self._store(*both)
            self._has_writer_failed = False
        except OSError:
            with suppress(OSError), self._parts.reserve.borrowed():
                self._store(*both)

    def offer(self, message: Publish) -> bool:
        """False until it is stored. On a busy disk that can take over a second, so a fork does it."""
        self._parts.files.show_life()
        if not self._collect_writer(wait=False):
            return False
        if message["number"] == self._number and not self._has_writer_failed:
            return True
        both, before = self.completed(message), self.written
        if before is None:
            self._store(*both)
        elif self._has_writer_failed:
            self._store_in_the_writers_place(both)
        # A file that was damaged or removed is written again.
        elif both != before or not self._counters.published(self._session):
            try:
                self._writer = self._parts.workers.fork([], partial(self._store_from_a_fork, *both))
            except OSError:
                self._store_in_the_writers_place(both)
        self.written, self._number = both, message["number"]
        return self._writer is None

    def close(self, summary: Summary, metrics: SessionMetrics) -> None:
        """The last counts go straight into the totals. After a crash before that, the reaper recounts."""
        self._collect_writer(wait=True)
        self._parts.files.write_summary(summary)
        self._counters.merge(self._session, metrics)
