"""What a supervisor keeps current beside the log: the summary for `ls`, and the counters for `metrics`."""

import math
from contextlib import suppress
from functools import partial

from fumehood.base.times import seconds_since_epoch
from fumehood.base.waiting import wait_until
from fumehood.observer.metrics.counter_files import SessionMetrics
from fumehood.observer.metrics.counts import duration_counts
from fumehood.service.record_files import clearing_lock
from fumehood.service.teardown import is_enforced
from fumehood.session.supervisor.start import Session
from fumehood.state.folder import Summary

_Both = tuple[Summary, SessionMetrics]


class StatusPublisher:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.summary = session.summary
        self._counters = session.plan.state.counters
        self._written: _Both | None = None
        self._writer: int | None = None
        self._has_writer_failed = False
        self._losses_forced = 0

    def _current(self) -> SessionMetrics:
        session = self._session
        summary, counts = self.summary, dict(session.recorder.counts)
        if summary.ended_at:
            counts |= duration_counts(
                seconds_since_epoch(summary.ended_at) - seconds_since_epoch(summary.started_at)
            )
        gauges = {
            "leftover_processes": len(session.cgroup.pids(but=session.init.pid))
            if summary.state == "kept"
            else 0,
            "asks_pending": len(session.asks),
            "event_lag_ms": session.recorder.take_lag_ms(),
            "record_bytes": self._counters.record_bytes(session.id),
        }
        return SessionMetrics(
            summary.profile,
            summary.backend,
            counts,
            gauges,
            summary.state,
            session.canary.result,
            session.manifest.pins,
            is_enforced(session.manifest, self._written[1].attached if self._written else True),
        )

    def _news(self) -> _Both | None:
        metrics = self._current()
        both = self.summary.with_counts(metrics.counts), metrics
        # A file that was damaged or removed is written again.
        is_stored = both == self._written and self._counters.published(self._session.id)
        return None if is_stored and not self._has_writer_failed else both

    def _store(self, summary: Summary, metrics: SessionMetrics) -> None:
        self._counters.publish(self._session.id, metrics)
        self._session.files.write_summary(summary)

    def _store_from_a_fork(self, summary: Summary, metrics: SessionMetrics) -> None:
        # Should the supervisor die, no reaper merges the counters while this write can still land.
        with clearing_lock(self._session.plan.state, self._session.id):
            self._store(summary, metrics)

    @property
    def is_writing(self) -> bool:
        return self._writer is not None

    def _collect_writer(self, *, wait: bool) -> bool:
        """False while one still runs."""
        if self._writer and (outcome := self._session.workers.outcome(self._writer, wait=wait)) is not None:
            self._writer, self._has_writer_failed = None, not outcome
        return not self.is_writing

    def _drain_until_written(self) -> None:
        wait_until(partial(self._collect_writer, wait=False), math.inf, self._session.recorder.drain)

    def _start_writer(self) -> None:
        """On a busy disk, replacing a file can take over a second, and the ring would overflow meanwhile."""
        if not self.is_writing and not self._has_writer_failed and (news := self._news()):
            try:
                self._writer = self._session.workers.fork([], partial(self._store_from_a_fork, *news))
                self._written = news
            except OSError:
                self._has_writer_failed = True

    def write(self) -> None:
        self._collect_writer(wait=True)
        if news := self._news():
            self._store(*news)
            self._written, self._has_writer_failed = news, False

    def _write_in_the_writers_place(self) -> None:
        try:
            self.write()
        except OSError:
            with suppress(OSError), self._session.files.borrowed_space():
                self.write()
            # The next fork would fail too, and the metrics would come a second late.
            self._has_writer_failed = True

    def save(self, *, in_background: bool = False) -> None:
        """On a full disk the session goes on, and its reserve makes room to tell of the losses."""
        files, recorder = self._session.files, self._session.recorder
        recorder.write_repeats()
        lost = recorder.count_losses()
        # A line in the log keeps its room, so these come ever more rarely.
        if lost > 2 * self._losses_forced:
            self._losses_forced = lost
            with files.borrowed_space():
                recorder.count_losses()
        if in_background:
            self._collect_writer(wait=False)
            self._start_writer()
        else:
            self._drain_until_written()
            self._start_writer()
            self._drain_until_written()
        if self._has_writer_failed:
            self._write_in_the_writers_place()

    def close(self) -> None:
        """The last metrics go straight into the totals. After a crash before that, the reaper recounts."""
        self._collect_writer(wait=True)
        self._session.files.write_summary(self.summary.with_counts(self._session.recorder.counts))
        self._counters.merge(self._session.id, self._current())
