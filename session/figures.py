"""What a supervisor keeps current beside the log: the summary for `ls`, and the counters for `metrics`."""

from contextlib import suppress

from fumehood.base.times import seconds_since_epoch
from fumehood.observer.counter_files import Published
from fumehood.observer.counts import duration_counts
from fumehood.session.enforcement import is_enforced
from fumehood.session.start import Session
from fumehood.session.state import Summary


class Figures:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._counters = session.blueprint.state.counters
        self._written: tuple[Summary, Published] | None = None
        self._losses_forced = 0

    def _current(self) -> Published:
        session = self._session
        summary, counts = session.summary, dict(session.recorder.counts)
        if summary.ended_at:
            counts |= duration_counts(
                seconds_since_epoch(summary.ended_at) - seconds_since_epoch(summary.started_at)
            )
        gauges = {
            "leftover_processes": len(session.cgroup.pids(but=session.init_pid))
            if summary.state == "kept"
            else 0,
            "asks_pending": len(session.asks),
            "event_lag_ms": session.recorder.take_lag_ms(),
            "record_bytes": self._counters.record_bytes(session.id),
        }
        return Published(
            session.blueprint.profile,
            session.backend_name,
            counts,
            gauges,
            summary.state,
            session.canary,
            session.pins.name,
            is_enforced(session.manifest, self._written[1].attached if self._written else True),
        )

    def write(self) -> None:
        session, figures = self._session, self._current()
        summary = session.summary.with_counts(figures.counts)
        # A file that was damaged or removed is written again.
        if (summary, figures) != self._written or not self._counters.published(session.id):
            self._counters.publish(session.id, figures)
            session.files.write_summary(summary)
            self._written = summary, figures

    def save(self) -> None:
        """On a full disk the session goes on, and its reserve makes room to tell of the losses."""
        files, recorder = self._session.files, self._session.recorder
        recorder.write_repeats()
        lost = recorder.count_losses()
        # A line in the log keeps its room, so these come ever more rarely.
        if lost > 2 * self._losses_forced:
            self._losses_forced = lost
            with files.borrowed_space():
                recorder.count_losses()
        try:
            self.write()
        except OSError:
            with suppress(OSError), files.borrowed_space():
                self.write()

    def close(self) -> None:
        self.write()
        self._counters.merge(self._session.id, self._current())
