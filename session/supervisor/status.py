"""What a supervisor keeps current beside the log: the summary for `ls`, and the counters for `metrics`."""

from __future__ import annotations

import itertools
import math
from functools import partial
from typing import TYPE_CHECKING, cast

from fumehood.base.times import now, seconds_since_epoch
from fumehood.base.waiting import wait_until
from fumehood.observer.metrics.counter_files import SessionMetrics
from fumehood.observer.metrics.counts import duration_counts
from fumehood.session.supervisor.start import Session

if TYPE_CHECKING:
    from fumehood.protocol.verbs import Fields, Publish


class StatusPublisher:
    """The monitor stores it all, since the state folder is root's."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.summary = session.summary
        self.is_writing = False
        self._numbers = itertools.count()
        self._losses_forced = self._asks_published = 0
        self._usage_logged = (-1000, 0)

    @property
    def lacks_an_ask(self) -> bool:
        """A person is to see that at once."""
        return len(self._session.asks) != self._asks_published

    def current(self) -> tuple[Fields, Fields]:
        """The summary and the metrics."""
        session = self._session
        summary, counts = self.summary, dict(session.recorder.counts)
        if summary.ended_at:
            counts |= duration_counts(
                seconds_since_epoch(summary.ended_at) - seconds_since_epoch(summary.started_at)
            )
        is_kept = summary.state == "kept"
        gauges = {
            "leftover_processes": session.cgroup.count_processes(but=session.init.pid) if is_kept else 0,
            "asks_pending": len(session.asks),
            "event_lag_ms": session.recorder.take_lag_ms(),
        }
        metrics = SessionMetrics(
            summary.profile, summary.backend, counts, gauges, summary.state, session.canary.result
        )
        self._asks_published = len(session.asks)
        summary = summary._replace(asks_waiting=self._asks_published)
        return summary.with_counts(counts)._asdict(), metrics._asdict()

    def _offer(self, message: Publish) -> bool:
        is_stored, has_room = cast(tuple[bool, bool], self._session.monitor.ask(message))
        if not has_room:
            self._session.recorder.log.stop_growing()
        self.is_writing = not is_stored
        return is_stored

    def publish(self, *, in_background: bool = False) -> None:
        if notices := self._session.recorder.take_notices():
            self._session.monitor.ask({"kind": "notices", "notices": notices})
        summary, metrics = self.current()
        offer = partial(
            self._offer,
            {"kind": "publish", "number": next(self._numbers), "summary": summary, "metrics": metrics},
        )
        if in_background:
            offer()
        else:
            wait_until(offer, math.inf, self._session.recorder.drain)

    def _log_usage(self) -> None:
        """So that a record has it even if it never gets its end. An idle session's log stays as it is."""
        usage, (earlier_ms, earlier_peak) = self._session.cgroup.usage(), self._usage_logged
        cpu_ms, peak = usage["cpu_ms"] or 0, usage["peak_memory_bytes"] or 0
        if cpu_ms > earlier_ms * 1.1 + 100 or peak > earlier_peak * 1.1:
            self._usage_logged = cpu_ms, peak
            self._session.recorder.note_counted({"kind": "usage", "time": now(), **usage})

    def save(self, *, in_background: bool = False) -> None:
        """On a full disk the session goes on, and its reserve makes room to tell of the losses."""
        recorder = self._session.recorder
        recorder.write_repeats()
        self._log_usage()
        if self._session.limits:
            self._session.limits.look()
        lost = recorder.count_losses()
        # A line in the log keeps its room, so these come ever more rarely.
        if lost > 2 * self._losses_forced:
            self._losses_forced = lost
            with self._session.reserve.borrowed():
                recorder.count_losses()
        self.publish(in_background=in_background)
