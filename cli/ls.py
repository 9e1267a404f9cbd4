"""fumehood ls"""

import time

from fumehood.base.status import YES
from fumehood.base.text import command_line, printable
from fumehood.base.times import timestamp
from fumehood.cli.invocation import Invocation, Parser, duration, print_json
from fumehood.session.state import StateFolder, Summary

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
    "COMMAND",
)


def _holds_port(state: StateFolder, summary: Summary, port: int) -> bool:
    if summary.state == "exited":
        return False
    from fumehood.session.processes import live_processes

    listeners = (each for process in live_processes(state, summary.session) for each in process["listening"])
    return any(listener["port"] == port for listener in listeners)


def _row(summary: Summary) -> tuple[str, ...]:
    changes = summary.changes if summary.state == "exited" else None
    cells = (
        *(
            summary.session,
            summary.name,
            summary.user,
            summary.state,
            summary.started_at[:19].replace("T", " "),
        ),
        *(summary.exit_code, summary.execs, changes, summary.denials, command_line(summary.command, 50)),
    )
    return tuple("-" if cell is None else printable(str(cell)) for cell in cells)


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_json()
    parser.add_argument("--since", type=duration, metavar="D", help="only those that were live in the last D")
    parser.add_argument("--denied", action="store_true", help="only those with a denial")
    parser.add_argument("--port", type=int, metavar="N", help="only those that listen on that port now")
    options = invocation.parse(parser)
    state = invocation.state(options)
    summaries = state.summaries()
    if options.since is not None:
        cutoff = timestamp(max(0, time.time_ns() - int(options.since * 1e9)))
        summaries = [
            each for each in summaries if each.is_live or (each.ended_at or each.started_at) >= cutoff
        ]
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
