"""A session as spans, in plain data: one for the session, and one for each exec."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from typing import Final, NamedTuple

from fumehood.base.text import printable
from fumehood.observer.otlp.attributes import Attributes, encoded_size, fit
from fumehood.observer.otlp.times import Times, nanoseconds
from fumehood.observer.receipt.model import Receipt, RunEntry

ROOT = "session"
MAX_EVENTS = 128  # what the SDKs allow a span by default, and so what stores expect
_MAX_EVENT_BYTES = 256 << 10
_NAME_WIDTH = 255
_SESSION_FIELDS: Final = (
    "session",
    "name",
    "profile",
    "user",
    "backend",
    "roots",
    "state",
    "ended_by",
    "complete",
    "settled",
    "lost_events",
    "reads_recorded",
    "seal",
)
_CHANGE_FIELDS: Final = ("change", "type", "old_path", "rule", "flagged")


class Event(NamedTuple):
    name: str
    time: int
    attributes: Attributes


class Span(NamedTuple):
    key: str  # unique in the session
    parent: str | None
    name: str
    start: int
    end: int
    attributes: Attributes
    error: str | None = None
    events: tuple[Event, ...] = ()


def _name(text: str) -> str:
    return printable(text[:_NAME_WIDTH]) or "?"


def _failure(exit_code: int | None) -> str | None:
    return f"exit code {exit_code}" if exit_code else None


def _session_span(receipt: Receipt, times: Times, fault: str | None) -> Span:
    error, error_type = _failure(receipt["exit_code"]), str(receipt["exit_code"])
    if receipt["state"] == "abandoned":
        error, error_type = "the record stops before the session's end", "abandoned"
    elif receipt["ended_by"] == "timeout":
        error, error_type = "timed out", "timeout"
    attributes = {
        **{f"fumehood.{field}": receipt[field] for field in _SESSION_FIELDS},
        **{f"fumehood.label.{_name(key)}": value for key, value in receipt["labels"].items()},
        "fumehood.gaps": [f"{gap['code']}: {gap['text']}" for gap in receipt["gaps"]] or None,
        "fumehood.fault": fault,
        "fumehood.end_unknown": receipt["ended_at"] is None or None,
        "process.command_args": receipt["command"],
        "process.exit.code": receipt["exit_code"],
        "error.type": error and error_type,
    }
    return Span(ROOT, None, "fumehood session", times.start, times.last, fit(attributes), error)


def _exec_span(run: RunEntry, parent: RunEntry | None, times: Times) -> Span:
    start, end = nanoseconds(run["started_at"]) or times.start, times.exits.get(run["id"])
    program, error = posixpath.basename(run["exe"]), _failure(run["exit_code"])
    attributes = {
        "process.executable.name": program,
        "process.executable.path": run["exe"],
        "process.command_args": run["argv"],
        "process.working_directory": run["cwd"],
        "process.pid": run["pid"],
        "process.exit.code": run["exit_code"],
        "error.type": error and str(run["exit_code"]),
        "container.id": run["container"],
        "fumehood.exec": run["id"],
        "fumehood.found": run.get("found"),
        "fumehood.argv_cut": run.get("argv_cut"),
        "fumehood.end_unknown": end is None or None,
    }
    # A parent ran first. Holding to that keeps a damaged record from making a cycle.
    above = str(parent["id"]) if parent and parent["id"] < run["id"] else ROOT
    end = max(start, end or times.last)
    return Span(str(run["id"]), above, _name(program), start, end, fit(attributes), error)


def _events_by_exec(receipt: Receipt, times: Times) -> dict[int | None, list[Event]]:
    """What no recorded exec caused is under None."""
    known = {run["id"]: run["id"] for run in receipt["ran"]}
    events: dict[int | None, list[Event]] = defaultdict(list)
    for change in receipt["changed"]:
        fields: dict[str, object] = {f"fumehood.{field}": change.get(field) for field in _CHANGE_FIELDS}
        attributes = fit({"file.path": change["path"], **fields})
        for actor in change["by"] or [0]:
            # A file that moved with its folder has no event of its own.
            time = times.touches.get((actor, change["path"])) or times.exits.get(actor, times.last)
            events[known.get(actor)].append(Event("fumehood.change", time, attributes))
    for secret in (each for each in receipt["read"] or () if each["secret"]):
        for actor in secret["by"] or [0]:
            is_expected = actor not in secret.get("unexpected_by", ())
            attributes = fit({"file.path": secret["path"], "fumehood.expected": is_expected})
            time = times.secret_reads.get((actor, secret["path"]), times.last)
            events[known.get(actor)].append(Event("fumehood.secret_read", time, attributes))
    denials = {(d["kind"], d["target"], d["rule"], d["enforced"]): d for d in receipt["denied"]}
    for key, (time, count) in times.denials.items():
        if denial := denials.get(key[1:]):
            fields = {f"fumehood.{field}": value for field, value in denial.items() if field != "by"}
            attributes = fit(fields | {"fumehood.count": count})
            events[known.get(key[0])].append(Event("fumehood.denial", time, attributes))
    return events


def _portions(events: list[Event]) -> list[list[Event]]:
    portions: list[list[Event]] = [[]]
    size = 0
    for event in events:
        added = encoded_size(event)
        if len(portions[-1]) == MAX_EVENTS or (size and size + added > _MAX_EVENT_BYTES):
            portions.append([])
            size = 0
        portions[-1].append(event)
        size += added
    return portions


def _with_events(span: Span, events: list[Event]) -> Iterator[Span]:
    """A span cannot be split between requests, so the events that do not fit go to children of it."""
    # Denials and secrets first: they stay on the span itself, however much it changed.
    events.sort(key=lambda event: (event.name == "fumehood.change", event.time))
    first, *rest = _portions(events)
    for number, portion in enumerate(rest, 1):
        moments = [event.time for event in portion]
        key, name = f"{span.key}+{number}", f"{span.name} (more events)"
        attributes: Attributes = {"fumehood.continuation": number}
        yield Span(key, span.key, name, min(moments), max(moments), attributes, None, tuple(portion))
    yield span._replace(events=tuple(first))


def spans_of(receipt: Receipt, times: Times, fault: str | None) -> Iterator[Span]:
    """The session's own span comes last, so a trace that has it has everything."""
    runs: dict[int | None, RunEntry] = {run["id"]: run for run in receipt["ran"]}
    events = _events_by_exec(receipt, times)
    for run in runs.values():
        yield from _with_events(_exec_span(run, runs.get(run["parent"]), times), events.pop(run["id"], []))
    yield from _with_events(_session_span(receipt, times, fault), events[None])
