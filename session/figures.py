"""What a supervisor keeps current beside the log: the summary for `ls`, and the counters for `metrics`."""

from contextlib import suppress

from fumehood.observer.counters import Published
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
        is_kept = session.summary.state == "kept"
        return Published(
            session.blueprint.profile,
            session.backend_name,
            dict(session.recorder.counts),
            {"leftover_processes": len(session.cgroup.pids(but=session.init_pid)) if is_kept else 0},
            session.summary.state,
            session.canary,
            session.pins.name,
            session.pins.is_attached(),
        )

    def write(self) -> None:
        session, figures = self._session, self._current()
        summary = session.summary.with_counts(figures.counts)
        if (summary, figures) != self._written:
            self._counters.publish(session.id, figures)
            session.files.write_summary(summary)
            self._written = summary, figures

    def save(self) -> None:
        """On a full disk the session goes on, and its reserve makes room to tell of the losses."""
        files, recorder = self._session.files, self._session.recorder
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
