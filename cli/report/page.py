"""Puts the page together: a fixed shell, and the record as JSON that the script shows only as text nodes."""

import base64
import hashlib
import html
import json
import shlex
import tempfile
from collections.abc import Iterator
from importlib.resources import files
from string import Template
from typing import BinaryIO

from fumehood.base.errors import FumehoodError
from fumehood.cli.record import Record
from fumehood.cli.record_contents import RecordedChanges, read_changes
from fumehood.cli.report.changes import Changes, why_no_diffs
from fumehood.cli.report.clock import Clock
from fumehood.cli.report.commands import Commands
from fumehood.cli.report.events import Events
from fumehood.cli.report.limits import Omissions, shown
from fumehood.cli.report.model import PageData
from fumehood.cli.report.summary import outcome, particulars, sections, tiles, warnings
from fumehood.observer.log.reader import LogReader
from fumehood.observer.receipt.summary import ReceiptSummary
from fumehood.observer.receipt.text import render
from fumehood.observer.replay.events import Replay

# They share one scope, in this order.
_SCRIPTS = (
    "dom",
    "address",
    "pages",
    "record",
    "rows",
    "summary",
    "changes",
    "processes",
    "timeline",
    "search",
    "main",
)


def _asset(name: str) -> str:
    return (files("fumehood.cli.report") / "assets" / name).read_text(encoding="utf-8")


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _copied(lines: Iterator[tuple[int, str]], copy: BinaryIO) -> Iterator[tuple[int, str]]:
    for number, line in lines:
        copy.write(line.encode())
        yield number, line


def _read(record: Record, copy: BinaryIO) -> RecordedChanges:
    """A log may be a pipe, or still growing, so the timeline gets a copy of the lines that were folded."""
    copy.write(json.dumps(record.log.header).encode() + b"\n")
    record.log.lines = _copied(record.log.lines, copy)  # type: ignore[assignment]
    work = read_changes(record)
    copy.seek(0)
    # A bundle of a live session says so in its manifest alone.
    stated = record.bundle.manifest.state if record.bundle and record.bundle.manifest else None
    if work.receipt["state"] == "abandoned" and stated in ("running", "kept"):
        work.receipt["state"] = "kept" if stated == "kept" else "running"
    return work


def _facts(work: RecordedChanges, summary: ReceiptSummary, replay: Replay) -> PageData:
    receipt, omissions = work.receipt, Omissions()
    clock, commands = Clock(receipt["started_at"]), Commands(receipt, omissions)
    events = Events(replay, clock, commands, omissions)
    changes = Changes(summary, omissions)
    return {
        "title": shown(receipt["name"] or receipt["session"]),
        "outcome": outcome(summary),
        "tone": summary.tone,
        "duration": clock.elapsed(receipt["ended_at"]),
        "line": commands.whole(shlex.join(receipt["command"])),
        "root": shown(receipt["roots"][0]) if len(receipt["roots"]) == 1 else None,
        "warnings": list(warnings(receipt, summary)),
        "tiles": list(tiles(receipt, summary)),
        "sections": list(sections(summary, commands, changes, omissions)),
        "particulars": particulars(receipt),
        "command_count": len(receipt["ran"]),
        "commands": commands.rows(clock, events.exits),
        "changes": changes.rows(work, commands),
        "change_filters": changes.filters(),
        "changes_note": why_no_diffs(receipt),
        "events": events.rows,
        "events_note": events.note,
        "omissions": omissions,
    }


def report_of(record: Record) -> bytes:
    """The record's log must be unread."""
    try:
        with tempfile.TemporaryFile() as copy:
            work = _read(record, copy)
            summary = ReceiptSummary(work.receipt)
            facts = _facts(work, summary, Replay(LogReader(copy, record.log.name)))
    except OSError as error:
        raise FumehoodError(
            f"the report could not be made: {error.strerror or error}",
            "It needs room for a copy of the log. Set TMPDIR to a folder that has it.",
        ) from None
    style = _asset("style.css")
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    page = Template(_asset("page.html")).substitute(
        title=html.escape(facts["title"]),
        receipt=html.escape(render(work.receipt, brief=False, summary=summary)),
        # Without a "<", nothing can end the element or open a comment in it.
        facts=json.dumps(facts, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        style=style,
        style_hash=_hash_source(style),
        script=script,
        script_hash=_hash_source(script),
    )
    return page.encode()
