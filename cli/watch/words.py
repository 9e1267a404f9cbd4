"""The view's text. It is `Text` made from `printable`, so nothing of a session's is markup or a code."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING

from rich.text import Text

from fumehood.base.text import command_line, counted, printable
from fumehood.cli.commands.ls import workspace_of
from fumehood.cli.watch.sessions import Sessions, WatchedSession
from fumehood.observer.receipt.resources import effect_of, with_value

if TYPE_CHECKING:
    from fumehood.cli.watch.grants import Grant
    from fumehood.observer.events import Deny
    from fumehood.protocol.messages import WaitingAsk

# Each column's least width, and its share of what a wider terminal adds.
COLUMNS = {
    "SESSION": (9, 3),
    "STATE": (9, 0),
    "WORKSPACE": (11, 5),
    "BRANCH": (8, 3),
    "ACTIVE": (8, 0),
    "CHG": (5, 0),
    "DENY": (4, 0),
    "PORTS": (5, 2),
    "CPU": (4, 0),
    "MEM": (5, 0),
}
RED = "#ff7b72"  # light enough to be read when NO_COLOR turns it grey
_ASKER_WIDTH = 100
_NUMBERS = ("CHG", "DENY", "CPU", "MEM")
_STATE_STYLES = {"running": "green", "kept": "cyan", "abandoned": f"bold {RED}"}
_DIFF_STYLES = {"+": "green", "-": RED, "@": "cyan", "d": "bold"}


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def lines(texts: Iterable[Text]) -> Text:
    return Text("\n").join(texts)


def diff_line(line: str) -> Text:
    return plain(line.expandtabs(4), _DIFF_STYLES.get(line[:1], ""))


def widths_for(width: int) -> list[int]:
    """Each has a space after it."""
    spare = max(0, width - sum(least + 1 for least, _ in COLUMNS.values()))
    shares = sum(share for _, share in COLUMNS.values())
    return [least + 1 + spare * share // shares for least, share in COLUMNS.values()]


def short(number: int, step: int = 1000) -> str:
    """In at most five characters."""
    power = next(power for power in range(7) if number < 1000 * step**power or power == 6)
    value = number / step**power
    return f"{value:.{int(power > 0 and value < 9.95)}f}{' KMGTPE'[power]}".strip()


def _clock(time: str) -> str:
    """Not an age, which would have the screen redrawn each second."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(time).astimezone()
        return moment.strftime("%H:%M:%S" if moment.date() == datetime.now().date() else "%b %d")
    return "?"


def _state(session: WatchedSession) -> Text:
    summary = session.summary
    if session.asks:
        return Text("ASKING", "bold reverse yellow")
    code = f" {summary.exit_code}" if summary.state == "exited" and summary.exit_code else ""
    return plain(f"exit{code}" if code else summary.state, _STATE_STYLES.get(summary.state, "dim"))


def fitted(column: str, text: Text, width: int) -> Text:
    """A folder is told by its end."""
    room = width - 1
    if column == "WORKSPACE" and text.cell_len > room:
        text = Text("\N{HORIZONTAL ELLIPSIS}") + text[1 - room :]
    text.truncate(room, overflow="ellipsis")
    text.align("right" if column in _NUMBERS else "left", room)
    return text


def cells(session: WatchedSession, widths: list[int]) -> list[Text]:
    summary = session.summary
    changes = summary.changes if summary.state == "exited" else len(session.files.paths)
    texts = (
        plain(session.name, "bold"),
        _state(session),
        plain(workspace_of(session.header["roots"]) or "-"),
        plain(session.branch or "-"),
        Text(_clock(session.active_at)),
        Text(
            "!" * bool(session.overlaps) + short(changes), "bold reverse yellow" if session.overlaps else ""
        ),
        Text(short(session.denied), f"bold {RED}" if session.denied else ""),
        Text(",".join(map(str, session.ports)) or "-"),
        Text("-" if session.cpu_percent is None else f"{session.cpu_percent}%"),
        Text(
            "-" if session.memory is None else short(session.memory, 1024),
            f"bold {RED}" * bool(session.limits),
        ),
    )
    return list(map(fitted, COLUMNS, texts, widths))


def headline(sessions: Sessions) -> Text:
    every = sessions.by_id.values()
    text = Text.assemble(("fumehood", "bold"), "  ", f"{sum(each.summary.is_live for each in every)} live")
    if asks := sum(len(each.asks) for each in every):
        text.append("  ").append(f" {counted(asks, 'ask waits', 'asks wait')} ", "bold reverse yellow")
    if sharing := sum(bool(each.overlaps) for each in every):
        text.append(f"  overlaps in {counted(sharing, 'session')}", "yellow")
    return text


def about(session: WatchedSession, sessions: Sessions) -> Iterator[Text]:
    """What the table cuts, and why the session needs a look."""
    summary, on_branch = session.summary, f" on {session.branch}" * bool(session.branch)
    yield Text.assemble(plain(session.id, "bold"), plain(f" {summary.user}: {command_line(summary.command)}"))
    ports = (f", port {port}" + f" at {address}" * bool(address) for port, address in session.ports.items())
    yield plain(f"in {workspace_of(session.header['roots']) or session.place}{on_branch}{''.join(ports)}")
    if session.is_left_over:
        yield Text("Its supervisor died, so nothing more is recorded. s ends what is left.", RED)
    for other, paths in islice(session.overlaps.items(), 2):
        first = next(iter(paths)).removeprefix(f"{session.place}/")
        more = f" and {len(paths) - 1:,} more" * (len(paths) > 1)
        yield plain(f"overlap: {sessions.name_of(other)} also changed {first}{more}", "yellow")
    for limit, count in session.limits.items():
        yield plain(f"hit {with_value(limit, session.header['policy'])}: {effect_of(limit, count)}", RED)
    for denial in islice(reversed(session.denials.values()), 1):
        yield plain(f"denied: {denial['denied']} {denial['target']}", RED)


def _labelled(facts: Mapping[str, str | None]) -> Iterator[Text]:
    return (Text.assemble((f"{name:8}", "dim"), plain(text)) for name, text in facts.items() if text)


def ask_text(session: WatchedSession, ask: WaitingAsk) -> Text:
    process, verb = ask["process"], "asks" if ask["kind"] == "question" else "wants"
    asker = command_line(process["argv"], _ASKER_WIDTH) or (
        "unknown" if process["id"] else "the session's command"
    )
    facts = {
        "program": process.get("program"),
        "from": f"{asker} (pid {process['pid']}, in {process['cwd']})",
        "because": ask["rule"],
    }
    title = f"{session.name} {verb}  (ask {ask['id']}, waits until {_clock(ask['expires_at'])})"
    return lines([plain(title, "yellow"), plain(ask["what"], "bold"), *_labelled(facts)])


def grant_text(grant: Grant, denial: Deny) -> Text:
    cautions = [f"Take care: {each}." for each in re.findall(r"\(take care: (.*)\)$", denial["hint"])]
    if grant.value.startswith("/") and not os.path.lexists(grant.value):
        cautions.append("Nothing is there yet. Create it first, in another terminal.")
    facts = {"denied": f"{denial['denied']} {denial['target']}", "hint": denial["hint"]}
    warnings = (plain(each, f"bold {RED}") for each in cautions)
    return lines([*warnings, plain(grant.opens, "bold yellow"), *_labelled(facts)])
