"""fumehood ls"""

import argparse
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import are_nested, is_within, rebase
from fumehood.base.status import YES
from fumehood.base.text import command_line, printable
from fumehood.base.times import timestamp
from fumehood.cli.invocation import Invocation, Parser, duration, not_empty, print_json
from fumehood.observer.log.reader import LogReader
from fumehood.observer.log.shapes import FILE_KINDS
from fumehood.state.folder import StateFolder, Summary

if TYPE_CHECKING:
    from fumehood.linux.processes import Process

_STATES = ("live", "running", "kept", "exited", "abandoned")
_HEADINGS = (
    "SESSION",
    "NAME",
    "USER",
    "STATE",
    "STARTED (UTC)",
    "EXIT",
    "RAN",
    "CHANGED",
    "DENIED",
    "AUDITED",
    "ASKS",
    "WORKSPACE",
    "COMMAND",
)


def _audited_in(path: str) -> int | None:
    """Only an audit's log is read past its header."""
    with suppress(OSError, FumehoodError), open(path, "rb") as file:
        log = LogReader(file, path)
        events = log.known_events(skip=(*FILE_KINDS, "read")) if log.header["policy"].get("audit") else ()
        return sum(each["count"] for each in events if each["kind"] == "deny" and not each["enforced"])
    return None


def up_to_date(state: StateFolder, summary: Summary) -> Summary:
    if summary.state == "abandoned":
        from fumehood.service.cleanup.salvage import with_true_counts

        summary = with_true_counts(state, summary)
    if summary.audited is None:
        audited = _audited_in(state.log(summary.session)) if summary.denials else 0
        # A live session's log is ahead of its summary.
        summary = summary._replace(audited=audited and min(audited, summary.denials))
    return summary if summary.roots else summary._replace(roots=state.roots_of(summary.session))


def workspace_of(roots: Sequence[str]) -> str | None:
    if not roots:
        return None
    home = os.path.expanduser("~")
    first = rebase(roots[0], home, "~") if home != "/" and is_within(roots[0], home) else roots[0]
    return first + f" +{len(roots) - 1}" * (len(roots) > 1)


def _worked_in(summary: Summary, folder: str) -> bool:
    return any(are_nested(root, folder) for root in summary.roots)


def _has_label(summary: Summary, label: str) -> bool:
    key, has_value, value = label.partition("=")
    return summary.labels.get(key) == value if has_value else key in summary.labels


def _processes(state: StateFolder, summary: Summary) -> list["Process"]:
    if summary.state == "exited":
        return []
    from fumehood.session.processes import live_processes

    return live_processes(state, summary.session)


def _holds_port(state: StateFolder, summary: Summary, port: int) -> bool:
    ports = {each["port"] for process in _processes(state, summary) for each in process["listening"]}
    if port in ports or not ports:
        return bool(ports)
    from fumehood.cli.commands.show import read_receipt

    listening = read_receipt(state.log(summary.session))["listening"]
    return any(each.get("is_published") and str(each["published"]).endswith(f":{port}") for each in listening)


def _was_live_since(state: StateFolder, summary: Summary, cutoff: str) -> bool:
    if summary.state != "abandoned":
        return summary.is_live or (summary.ended_at or "") >= cutoff
    with suppress(OSError):
        if timestamp(os.stat(state.log(summary.session)).st_mtime_ns) >= cutoff:
            return True
    return bool(_processes(state, summary))


def _port(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 1 << 16):
        raise argparse.ArgumentTypeError(f"'{text}' is not a port from 1 to 65535")
    return int(text)


def _row(summary: Summary) -> tuple[str, ...]:
    changes = summary.changes if summary.state == "exited" else None
    refused = summary.denials - (summary.audited or 0)
    cells = (
        *(
            summary.session,
            summary.name,
            summary.user,
            summary.state,
            summary.started_at[:19].replace("T", " "),
        ),
        *(summary.exit_code, summary.execs, changes, refused, summary.audited),
        summary.asks_waiting if summary.is_live else None,
        workspace_of(summary.roots),
        command_line(summary.command, 50),
    )
    return tuple("-" if cell is None else printable(str(cell)) for cell in cells)


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_json()
    parser.add_argument("--since", type=duration, metavar="D", help="only those that were live in the last D")
    parser.add_argument("--denied", action="store_true", help="only those with a denial, audited or not")
    parser.add_argument("--port", type=_port, metavar="N", help="only those that listen on that port now")
    parser.add_argument(
        "--state", choices=_STATES, action="append", help="only those in that state; live is running or kept"
    )
    parser.add_argument(
        "--folder", type=not_empty, metavar="DIR", help="only those with a root in or above it"
    )
    parser.add_argument("--profile", type=not_empty, metavar="NAME", help="only those of that profile")
    parser.add_argument(
        "--label", type=not_empty, action="append", metavar="KEY[=VALUE]", help="only those with that label"
    )
    options = invocation.parse(parser)
    state = invocation.state(options)
    summaries = [up_to_date(state, summary) for summary in state.summaries()]
    if options.since is not None:
        cutoff = timestamp(max(0, time.time_ns() - int(options.since * 1e9)))
        summaries = [each for each in summaries if _was_live_since(state, each, cutoff)]
    if states := options.state:
        summaries = [
            each for each in summaries if each.state in states or (each.is_live and "live" in states)
        ]
    if options.folder:
        folder = os.path.realpath(options.folder)
        summaries = [each for each in summaries if _worked_in(each, folder)]
    if options.profile:
        summaries = [each for each in summaries if each.profile == options.profile]
    for label in options.label or ():
        summaries = [each for each in summaries if _has_label(each, label)]
    if options.denied:
        summaries = [each for each in summaries if each.denials]
    if options.port is not None:
        summaries = [each for each in summaries if _holds_port(state, each, options.port)]
    if options.json:
        print_json([summary._asdict() for summary in summaries])
        return YES
    rows = [_HEADINGS, *map(_row, summaries)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))
    return YES
