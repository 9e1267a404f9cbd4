"""The receipt for a terminal: its summary (summary.py) as lines of text, with long lists cut."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from fumehood.base.text import command_line, counted, printable
from fumehood.base.times import seconds_since_epoch
from fumehood.observer.receipt.digest import Group, outline
from fumehood.observer.receipt.items import BRIEF, FULL, Item
from fumehood.observer.receipt.resources import usage_words
from fumehood.observer.receipt.summary import OF_COMMANDS, ReceiptSummary, times

if TYPE_CHECKING:
    from fumehood.observer.receipt.model import Receipt, RunEntry


_BRIEF_ITEMS, _FULL_ITEMS = 5, 100
_COMMAND_WIDTH, _PROSE_WIDTH = 100, 400
# In the other sections the total only repeats the lines, unless some are cut.
_ALWAYS_TOTALLED = ("docker", "calls")


def section(title: str, lines: Iterable[str]) -> str:
    return "".join(f"  {'' if index else title:10}{printable(line)}\n" for index, line in enumerate(lines))


class _Text:
    def __init__(self, receipt: Receipt, summary: ReceiptSummary, brief: bool) -> None:
        self._receipt, self._summary = receipt, summary
        self._brief = brief
        self._limit = _BRIEF_ITEMS if brief else _FULL_ITEMS
        self._programs = {run["id"]: _program(run) for run in receipt["ran"]}

    def _more(self, count: int) -> Iterator[str]:
        if count > 0:
            flag = "" if self._brief else " --json"
            yield f"... and {count:,} more: fumehood show {self._receipt['session']}{flag}"

    def _capped(self, lines: list[str]) -> list[str]:
        return [*lines[: self._limit], *self._more(len(lines) - self._limit)]

    def _by(self, item: Item) -> str:
        names = list(dict.fromkeys(self._programs.get(actor, "?") for actor in item.by))
        return f" by {', '.join(names[:3])}{', ...' if names[3:] else ''}" if names else ""

    def _lines(self, name: str, item: Item) -> Iterator[str]:
        is_command = name in OF_COMMANDS
        width = (_PROSE_WIDTH if name == "asks" else _COMMAND_WIDTH) if is_command else None
        line = f"{item.label}{item.joint}{_cut(item.subject, width)}{times(item.count)}"
        line += f" ({item.detail})" * bool(item.detail) + ("" if is_command else self._by(item))
        if item.source:
            change = item.source.changes[0] if isinstance(item.source, Group) else item.source
            line += f": {change['flagged']}, used outside" if name == "flagged" else f" ({change['rule']})"
        yield line
        if item.note:
            yield f"  {_cut(item.note, _PROSE_WIDTH if is_command else None)}"

    def part(self, name: str) -> Iterator[str]:
        part = self._summary.sections[name]
        items = [item for item in part.items if item.level <= (BRIEF if self._brief else FULL)]
        listed, minor = items[: self._limit], len(part.items) - len(items)
        rest = part.size - minor - sum(item.size for item in listed)
        if part.total and name in _ALWAYS_TOTALLED:
            yield part.total
        elif part.total and rest:
            yield f"in all: {part.total}"
        for item in listed:
            yield from self._lines(name, item)
        yield from self._more(rest)
        if part.advice and listed:
            yield part.advice

    def headline(self) -> str:
        receipt = self._receipt
        name = f" ({receipt['name']})" if receipt["name"] else ""
        ending = self._summary.ending + self._duration()
        return printable(f"session {receipt['session']}{name} {ending} [{receipt['backend']}]")

    def _duration(self) -> str:
        try:
            ended = seconds_since_epoch(self._receipt["ended_at"] or "")
            started = seconds_since_epoch(self._receipt["started_at"])
        except (ValueError, OverflowError):
            return ""
        return f" after {ended - started:,.1f} s"

    def setting(self) -> Iterator[str]:
        if not self._brief:
            yield command_line(self._receipt["command"], _PROSE_WIDTH)
            yield f"as {self._receipt['user']} on {self._receipt['host']}, from {self._receipt['started_at']}"
            yield from self._capped([f"in root {root}" for root in self._receipt["roots"]])

    def ran(self) -> Iterator[str]:
        runs = self._receipt["ran"]
        common = Counter(self._programs.values()).most_common()
        names = ", ".join(name + times(count) for name, count in common[:8]) + (", ..." if common[8:] else "")
        yield f"{counted(len(runs), 'program')}: {names}" if runs else "nothing"
        if inside := Counter(run["container"] for run in runs if run["container"]):
            yield f"{inside.total():,} of them in {counted(len(inside), 'container')}"
        if not self._brief:
            yield from self._capped([_run_line(*each) for each in outline(runs, self._limit)])

    def snapshot(self) -> Iterator[str]:
        session = self._receipt["session"]
        if self._receipt["snapshot"] and self._receipt["settled"] and self._receipt["changed"]:
            yield f"`fumehood diff {session}` shows the changes; `fumehood undo {session}` takes them back"

    def saved(self) -> list[str]:
        files = self._receipt["policy"].get("saved")
        return [each for each in files if isinstance(each, str)] if isinstance(files, list) else []

    def scrubbed(self) -> Iterator[str]:
        if names := self._receipt["dropped_env"]:
            yield ", ".join(names)

    def seal(self) -> Iterator[str]:
        if seal := self._receipt["seal"]:
            yield seal + " (so far)" * (self._receipt["state"] in ("running", "kept"))


def _cut(text: str, width: int | None) -> str:
    return text if width is None or len(text) <= width else text[: width - 3] + "..."


def _program(run: RunEntry) -> str:
    path = (run["argv"] or [""])[0] or run["exe"]
    return os.path.basename(path)[:40]


def _run_line(run: RunEntry, hidden: int) -> str:
    status = f" (status {run['exit_code']})" if run["exit_code"] else ""
    beneath = f", and {hidden:,} beneath it" if hidden else ""
    where = f" in {run['container'][:12]}" if run["container"] else ""
    found = " (found running)" * run.get("found", False)
    return f"#{run['id']}{where} {command_line(run['argv'], _COMMAND_WIDTH)}{found}{status}{beneath}"


def render(receipt: Receipt, *, brief: bool, summary: ReceiptSummary | None = None) -> str:
    text = _Text(receipt, summary or ReceiptSummary(receipt), brief)
    leading = ("record", "secrets", "denied", "audited", "limits", "overlaps", "asks", "granted", "flagged")
    sections: dict[str, Iterable[str]] = {
        "command": text.setting(),
        **{name: text.part(name) for name in (*leading, "leftovers", "docker")},
        "tests": text.part("tests"),
        "changed": [*text.part("changed")] or ["nothing"],
        "layers": text.part("layers"),
        "discarded": text.part("discarded"),
        "ran": text.ran(),
        "used": filter(None, [usage_words(receipt["usage"])]),
        "reads": text.part("reads"),
        "calls": text.part("calls"),
        "network": text.part("network"),
        "snapshot": text.snapshot(),
        "settings": text.saved(),
        "scrubbed": text.scrubbed(),
        "gaps": text.part("gaps"),
        "seal": text.seal(),
    }
    return f"{'fumehood: ' * brief}{text.headline()}\n" + "".join(map(section, sections, sections.values()))
