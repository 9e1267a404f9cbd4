"""Brings a dead supervisor's summary and counters level with its log, which it wrote first."""

import os
from collections import Counter
from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.times import seconds_since_epoch
from fumehood.observer.log.reader import LogReader
from fumehood.observer.log.shapes import FILE_KINDS
from fumehood.observer.metrics.counter_files import SessionMetrics
from fumehood.observer.metrics.counts import count_event, duration_counts, ended_key, series_key, total
from fumehood.service.record_files import RecordFiles
from fumehood.state.folder import StateFolder, Summary


def _recount(log: LogReader) -> Counter[str]:
    counts: Counter[str] = Counter()
    sockets = log.header["policy"].get("engine_sockets")
    engine_sockets = frozenset(map(str, sockets) if isinstance(sockets, list) else ())
    for event in log.known_events(skip=(*FILE_KINDS, "read")):
        count_event(counts, event, engine_sockets)
        if event["kind"] == "change" and log.has_ended:
            counts[series_key("file_changes", event["change"])] += 1
        elif event["kind"] == "lost":
            counts["events_lost"] = event["total"]
        elif event["kind"] == "end":
            counts[ended_key(event["ended_by"], event["exit_code"])] = 1
    return counts


def _duration(state: StateFolder, summary: Summary) -> float:
    """An abandoned session lasted until its supervisor's last sign of life."""
    ends = []
    with suppress(ValueError, TypeError):
        if ended_at := state.orphaned(summary).ended_at:
            ends.append(seconds_since_epoch(ended_at))
        for path in () if ends else (state.log(summary.session), state.live_file(summary.session, "lock")):
            with suppress(OSError):
                ends.append(os.stat(path).st_mtime)
        return max(ends) - seconds_since_epoch(summary.started_at)
    return 0


def with_true_counts(state: StateFolder, summary: Summary) -> Summary:
    """Until it is cleared up, an abandoned session's summary lags behind its log."""
    if summary.state == "abandoned" and state.is_uncleared(summary.session):
        with suppress(OSError, FumehoodError), open(state.log(summary.session), "rb") as file:
            return summary.with_counts(_recount(LogReader(file, file.name)))
    return summary


def salvage(state: StateFolder, session: str) -> None:
    """Safe to repeat."""
    files, metrics = RecordFiles(state, session), state.counters.published(session)
    summary = state.stored_summary(session)
    counts = Counter(metrics.counts if metrics else None)
    with (
        suppress(FileNotFoundError, FumehoodError, KeyError, TypeError),
        open(state.log(session), "rb") as file,
    ):
        log = LogReader(file, file.name)
        summary = summary or Summary.of_header(log.header)
        # The larger of each, since a counter never falls.
        counts |= _recount(log)
    # The log makes good a counter file that is damaged, or that a live session lacks.
    if summary and not metrics and (summary.is_live or state.counters.has_file(session)):
        counts["sessions_started"] = 1
        metrics = SessionMetrics(summary.profile, summary.backend, counts, {})
        state.counters.publish(session, metrics)
    if summary is None:
        # It died before it had written a header, so before any command could start.
        files.remove_record()
    elif summary.is_live:
        files.write_summary(state.orphaned(summary).with_counts(counts))
    if metrics:
        if not total(counts, "sessions_ended"):
            counts[series_key("sessions_ended", "abandoned")] = 1
        if not total(counts, "duration_bucket"):
            counts.update(duration_counts(_duration(state, summary) if summary else 0))
        final = SessionMetrics(metrics.profile, metrics.backend, counts, {}, canary=metrics.canary)
        state.counters.merge(session, final)
    state.counters.withdraw(session)
