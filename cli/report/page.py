"""Puts the page together: a fixed shell, and the record as JSON that the script shows only as text nodes."""

import base64
import hashlib
import html
import json
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.resources import files
from string import Template
from typing import BinaryIO

from fumehood.base.errors import FumehoodError
from fumehood.base.text import json_list
from fumehood.cli.record import Record
from fumehood.cli.record_contents import RecordedChanges, read_changes
from fumehood.cli.report.changes import Changes, why_no_diffs
from fumehood.cli.report.clock import Clock
from fumehood.cli.report.commands import Commands
from fumehood.cli.report.events import Events
from fumehood.cli.report.limits import Omissions, shown
from fumehood.cli.report.model import PageData, Rows
from fumehood.cli.report.summary import outcome, particulars, sections, tiles, warnings
from fumehood.observer.log.reader import LogReader
from fumehood.observer.receipt.summary import ReceiptSummary
from fumehood.observer.receipt.text import render
from fumehood.observer.replay.events import Replay
from fumehood.snapshot.edits import Reader

_TIMELESS = ('{"kind":"change",', '{"kind":"content",', '{"kind":"seal",')
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode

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
    for numbered in lines:
        if not numbered[1].startswith(_TIMELESS):
            copy.write(numbered[1].encode())
        yield numbered


@contextmanager
def scratch_file() -> Iterator[BinaryIO]:
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FumehoodError(
            f"the report could not be made: {error.strerror or error}",
            "It needs room for a copy of the log. Set TMPDIR to a folder that has it.",
        ) from None


def read_for_report(record: Record, copy: BinaryIO) -> RecordedChanges:
    """A log may be a pipe, or still growing, so the timeline gets a copy of the lines that were folded."""
    copy.write(json.dumps(record.log.header).encode() + b"\n")
    record.log.lines = _copied(record.log.lines, copy)  # type: ignore[assignment]
    return read_changes(record)


def _json(value: object) -> str:
    # Without a "<", nothing can end the element or open a comment in it.
    return _encode(value).replace("<", "\\u003c")


def _write_facts(facts: PageData, output: BinaryIO) -> None:
    for number, (name, value) in enumerate(facts.items()):
        output.write(f'{"," if number else "{"}"{name}":'.encode())
        if isinstance(value, Rows):
            value.file.seek(0)
            shutil.copyfileobj(value.file, output)
        elif isinstance(value, Iterator):
            output.writelines(json_list(value, _json, ","))
        else:
            output.write(_json(value).encode())
    output.write(b"}")


def _facts(
    work: RecordedChanges, reader: Reader, summary: ReceiptSummary, replay: Replay, spare: BinaryIO
) -> PageData:
    receipt, omissions = work.receipt, Omissions()
    clock, commands = Clock(receipt["started_at"]), Commands(receipt, omissions)
    events = Events(replay, clock, commands, omissions)
    spare.writelines(json_list(events.rows(), _json, ","))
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
        "changes": changes.rows(work, reader, commands),
        "change_filters": changes.filters(),
        "changes_note": why_no_diffs(receipt),
        "events": Rows(spare),
        "events_note": events.note,
        "omissions": omissions,
    }


def write_page(
    work: RecordedChanges, reader: Reader, summary: ReceiptSummary, copy: BinaryIO, output: BinaryIO
) -> None:
    """`copy` is that of `read_for_report`."""
    copy.seek(0)
    style, script = _asset("style.css"), "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    with scratch_file() as spare:
        facts = _facts(work, reader, summary, Replay(LogReader(copy, "the log", checks_chain=False)), spare)
        values = {
            "title": html.escape(facts["title"]),
            "receipt": html.escape(render(work.receipt, brief=False, summary=summary)),
            "style": style,
            "style_hash": _hash_source(style),
            "script": script,
            "script_hash": _hash_source(script),
        }
        before, after = (Template(part).substitute(values) for part in _asset("page.html").split("$facts"))
        output.write(before.encode())
        _write_facts(facts, output)
        output.write(after.encode())


def write_report(record: Record, output: BinaryIO) -> None:
    """The record's log must be unread. Nothing is written unless the page could be made whole."""
    with ExitStack() as stack:
        with scratch_file() as copy:
            work = read_for_report(record, copy)
            # A bundle of a live session says so in its manifest alone.
            stated = record.bundle.manifest.state if record.bundle and record.bundle.manifest else None
            if work.receipt["state"] == "abandoned" and stated in ("running", "kept"):
                work.receipt["state"] = "kept" if stated == "kept" else "running"
            page = stack.enter_context(tempfile.TemporaryFile())
            write_page(work, work.reader(withholds=True), ReceiptSummary(work.receipt), copy, page)
            page.seek(0)
        shutil.copyfileobj(page, output)
