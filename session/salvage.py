"""Brings a dead supervisor's summary and counters level with its log, which it wrote first."""

from collections import Counter
from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.observer.counters import Published, count_event, ended_key, series_key, total
from fumehood.observer.log_reader import LogReader
from fumehood.observer.touched import FILE_EVENTS
from fumehood.session.record_files import RecordFiles
from fumehood.session.state import StateFolder, Summary


def _recount(log: LogReader) -> Counter[str]:
    counts: Counter[str] = Counter()
    for _, event in log.events(skip=tuple(FILE_EVENTS)):
        with suppress(KeyError, TypeError):
            count_event(counts, event)
            if event["kind"] == "change" and log.has_ended:
                counts[series_key("file_changes", event["change"])] += 1
            elif event["kind"] == "lost":
                counts["events_lost"] = int(event["total"])
            elif event["kind"] == "end":
                counts[ended_key(event["ended_by"], event["exit_code"])] = 1
    return counts


def with_true_counts(state: StateFolder, summary: Summary) -> Summary:
    """Until it is cleared up, an abandoned session's summary lags behind its log."""
    if summary.state == "abandoned" and state.is_uncleared(summary.session):
        with suppress(OSError, FumehoodError), open(state.log(summary.session), "rb") as file:
            return summary.with_counts(_recount(LogReader(file, file.name)))
    return summary


def salvage(state: StateFolder, session: str) -> None:
    """Safe to repeat."""
    files, figures = RecordFiles(state, session), state.counters.published(session)
    summary = stored = state.stored_summary(session)
    counts = Counter(figures.counts if figures else None)
    with (
        suppress(FileNotFoundError, FumehoodError, KeyError, TypeError),
        open(state.log(session), "rb") as file,
    ):
        log = LogReader(file, file.name)
        summary = summary or Summary.of_header(log.header)
        # The larger of each, since a counter never falls.
        counts |= _recount(log)
    if summary is None:
        # It died before it had written a header, so before any command could start.
        files.remove_record()
    elif summary.is_live:
        if not (figures or stored):
            counts["sessions_started"] = 1
            figures = Published(summary.profile, summary.backend, counts, {})
            state.counters.publish(session, figures)
        files.write_summary(state.orphaned(summary).with_counts(counts))
    if figures:
        if not total(counts, "sessions_ended"):
            counts[series_key("sessions_ended", "abandoned")] = 1
        final = Published(figures.profile, figures.backend, counts, {}, canary=figures.canary)
        state.counters.merge(session, final)
    state.counters.withdraw(session)
