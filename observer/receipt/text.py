"""The receipt for people. What needs attention comes first, and noise is folded into counts."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from fumehood.base.text import command_line, counted, printable
from fumehood.base.times import seconds_since_epoch
from fumehood.base.units import spell_size
from fumehood.observer.receipt.digest import fold_changes, outline

if TYPE_CHECKING:
    from fumehood.observer.receipt.model import (
        AskEntry,
        Attributed,
        FetchEntry,
        Receipt,
        RunEntry,
        ToolCallEntry,
    )


_BRIEF_ITEMS, _FULL_ITEMS = 5, 100
_COMMAND_WIDTH = 100
# True of every such session on the host, so no news after each run.
_STANDING_GAPS = frozenset(
    {"later-sockets", "abstract-sockets", "inner-sandbox", "fifos", "stale-sealed-folders"}
    | {"absent-deny", "later-matches", "nested-namespace"}
)


def section(title: str, lines: Iterable[str]) -> str:
    return "".join(f"  {'' if index else title:10}{printable(line)}\n" for index, line in enumerate(lines))


class _Text:
    def __init__(self, receipt: Receipt, brief: bool) -> None:
        self._receipt = receipt
        self._brief = brief
        self._limit = _BRIEF_ITEMS if brief else _FULL_ITEMS
        self._programs = {run["id"]: _program(run) for run in receipt["ran"]}

    def _capped(self, items: list[list[str]]) -> Iterator[str]:
        for lines in items[: self._limit]:
            yield from lines
        if len(items) > self._limit:
            flag = "" if self._brief else " --json"
            yield f"... and {len(items) - self._limit:,} more: fumehood show {self._receipt['session']}{flag}"

    def _by(self, entry: Attributed) -> str:
        names = list(dict.fromkeys(self._programs.get(actor, "?") for actor in entry["by"]))
        return f" by {', '.join(names[:3])}{', ...' if names[3:] else ''}" if names else ""

    def headline(self) -> str:
        receipt = self._receipt
        code = receipt["exit_code"]
        status = "with an unknown status" if code is None else f"with status {code}"
        outcomes = {"timeout": "timed out", "stop": "was stopped", "signal": f"was killed, {status}"}
        if code is None and receipt["complete"] and not receipt["ran"]:
            status = "before its command started"
        outcome = {
            "running": "is running",
            "kept": f"is kept; its command ended {status}",
            "abandoned": "was abandoned: its supervisor died",
        }.get(receipt["state"]) or outcomes.get(receipt["ended_by"] or "", f"exited {status}")
        name = f" ({receipt['name']})" if receipt["name"] else ""
        return printable(
            f"session {receipt['session']}{name} {outcome}{self._duration()} [{receipt['backend']}]"
        )

    def _duration(self) -> str:
        try:
            ended = seconds_since_epoch(self._receipt["ended_at"] or "")
            started = seconds_since_epoch(self._receipt["started_at"])
        except (ValueError, OverflowError):
            return ""
        return f" after {ended - started:,.1f} s"

    def setting(self) -> Iterator[str]:
        if not self._brief:
            yield command_line(self._receipt["command"], 4 * _COMMAND_WIDTH)
            yield f"as {self._receipt['user']} on {self._receipt['host']}, from {self._receipt['started_at']}"
            yield from self._capped([[f"in root {root}"] for root in self._receipt["roots"]])

    def record(self) -> Iterator[str]:
        lost = self._receipt["lost_events"]
        if not self._receipt["complete"]:
            events = "an unknown number of events" if lost is None else counted(lost, "event")
            yield f"INCOMPLETE: {events} lost"
        if not self._receipt["settled"]:
            yield "not settled: the changes have not been checked against the disk"
        if unknown := self._receipt["unknown_events"]:
            kinds = ", ".join(kind + _times(count) for kind, count in unknown.items())
            yield f"events of kinds that this version does not know: {kinds}"

    def denied(self, *, enforced: bool) -> Iterator[str]:
        return self._capped(
            [
                [
                    f"{denial['kind']} {denial['target']}".replace("docker docker ", "docker ", 1)
                    + f"{_times(denial['count'])}{self._by(denial)}",
                    f"  rule: {denial['rule']}; {denial['hint']}",
                ]
                for denial in self._receipt["denied"]
                if denial["enforced"] == enforced
            ]
        )

    def asks(self) -> Iterator[str]:
        """What still needs a person comes first."""

        def is_open(ask: AskEntry) -> bool:
            return ask["decision"] is None or (ask["kind"], ask["decided_by"]) == ("question", "timeout")

        lines = []
        for ask in sorted(self._receipt["asks"], key=lambda ask: not is_open(ask)):
            outcome = "OPEN" if is_open(ask) else f"{ask['decision']} by {ask['decided_by']}"
            answer = [f"  {ask['answer'][: 4 * _COMMAND_WIDTH]}"] if ask["answer"] else []
            lines.append([f"{outcome}: {ask['what'][: 4 * _COMMAND_WIDTH]} (ask {ask['id']})", *answer])
        return self._capped(lines)

    def granted(self) -> Iterator[str]:
        return self._capped(
            [[f"{each['action']} {each['path']} by {each['granted_by']}"] for each in self._receipt["grants"]]
        )

    def tool_calls(self) -> Iterator[str]:
        calls = self._receipt["tool_calls"]
        if calls:
            yield f"{counted(len(calls), 'tool call')}, by the agent's own word"
        if not self._brief:
            yield from self._capped(
                [_call_lines(call) for call in calls if call["changed"] or call["denied"]]
            )

    def flagged(self) -> Iterator[str]:
        return self._capped(
            [
                [f"{each['change']} {each['path']}{self._by(each)}: {each['flagged']}, used outside"]
                for each in self._receipt["changed"]
                if "flagged" in each
            ]
        )

    def leftovers(self) -> Iterator[str]:
        is_unknown = self._receipt["state"] == "abandoned"
        spared = " (running when the record stopped)" if is_unknown else " (left running)"
        return self._capped(
            [
                [
                    f"pid {each['pid']} {command_line(each['argv'], _COMMAND_WIDTH)}"
                    + "".join(f", port {port}" for port in each["ports"])
                    + (" (ended)" if each["killed"] else spared)
                ]
                for each in self._receipt["leftovers"]
            ]
        )

    def docker(self) -> Iterator[str]:
        states = {
            "created": "is there",
            "removed": "was made and removed",
            "ended": "was left over (ended)",
            "left": "was left over, and could NOT be removed",
        }
        containers = sorted(self._receipt["containers"], key=lambda each: each["state"] == "removed")
        yield from self._capped(
            [
                [f"{each['name'] or each['id'][:12]} ({each['image']}) {states.get(each['state'], '?')}"]
                for each in containers
            ]
        )
        if outcomes := sum(
            (Counter({each["outcome"]: each["count"]}) for each in self._receipt["docker"]), Counter[str]()
        ):
            yield "calls: " + ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items())

    def tests(self) -> Iterator[str]:
        """The latest first, since the last run says how things stand."""
        runs = {run["id"]: run for run in self._receipt["ran"]}
        statuses: dict[str, list[int | None]] = {}
        for run in map(runs.__getitem__, reversed(self._receipt["tests"])):
            statuses.setdefault(_typed(run["argv"]), []).append(run["exit_code"])
        return self._capped(
            [[f"{_verdict(codes[0])}: {line}{_earlier(codes[1:])}"] for line, codes in statuses.items()]
        )

    def changed(self) -> Iterator[str]:
        listed, folded = fold_changes(self._receipt, _FULL_ITEMS)
        items = []
        for change in listed:
            path = change["path"] + "/" * (change["type"] == "folder")
            moved = f"{change['old_path']} -> " if "old_path" in change else ""
            items.append([f"{change['change']} {moved}{path}{self._by(change)} ({change['rule']})"])
        items += [
            [f"{counted(count, 'file')} in {folder} ({rule})"] for (folder, rule), count in folded.items()
        ]
        return self._capped(items or [["nothing"]])

    def ran(self) -> Iterator[str]:
        runs = self._receipt["ran"]
        common = Counter(self._programs.values()).most_common()
        names = ", ".join(name + _times(count) for name, count in common[:8]) + (
            ", ..." if common[8:] else ""
        )
        yield f"{counted(len(runs), 'program')}: {names}" if runs else "nothing"
        if not self._brief:
            yield from self._capped([[_run_line(*each)] for each in outline(runs, self._limit)])

    def network(self) -> Iterator[str]:
        items = [
            [f"listened on {each['address']} port {each['port']}/{each['protocol']}{self._by(each)}"]
            for each in self._receipt["listening"]
        ]
        items += [
            [f"connected to {each['target']}{_times(each['count'])}{self._by(each)}"]
            for each in self._receipt["connected"]
            if each["protocol"] != "proxy" and (not self._brief or each["protocol"] != "unix")
        ]
        items += [[_fetch_line(each) + self._by(each)] for each in self._receipt["fetches"]]
        return self._capped(items)

    def snapshot(self) -> Iterator[str]:
        session = self._receipt["session"]
        if self._receipt["snapshot"] and self._receipt["settled"] and self._receipt["changed"]:
            yield f"`fumehood diff {session}` shows the changes; `fumehood undo {session}` takes them back"

    def scrubbed(self) -> Iterator[str]:
        if names := self._receipt["dropped_env"]:
            yield ", ".join(names)

    def gaps(self) -> Iterator[str]:
        gaps = self._receipt["gaps"]
        standing = [gap["code"] for gap in gaps if self._brief and gap["code"] in _STANDING_GAPS]
        yield from self._capped(
            [[f"{gap['code']}: {gap['text']}"] for gap in gaps if gap["code"] not in standing]
        )
        if standing:
            yield f"{', '.join(standing)} (see `fumehood show {self._receipt['session']}`)"


def _program(run: RunEntry) -> str:
    path = (run["argv"] or [""])[0] or run["exe"]
    return os.path.basename(path)[:40]


def _times(count: int) -> str:
    return f" x{count:,}" if count > 1 else ""


def _typed(argv: list[str]) -> str:
    """Without the interpreter that the kernel puts before a script."""
    while (len(argv) > 1 and argv[1].startswith("/")) or (argv[:1] == ["/usr/bin/env"] and argv[1:]):
        if not re.fullmatch(r"env|node|python[\d.]*|ruby|perl|(?:ba|da)?sh", os.path.basename(argv[0])):
            break
        argv = [os.path.basename(argv[1]), *argv[2:]]
    return command_line(argv, _COMMAND_WIDTH)


def _verdict(exit_code: int | None) -> str:
    return {None: "no status", 0: "passed"}.get(exit_code, f"FAILED (status {exit_code})")


def _earlier(exit_codes: list[int | None]) -> str:
    failed = sum(map(bool, exit_codes))
    return f" (after {counted(len(exit_codes), 'earlier run')}, {failed:,} failed)" if exit_codes else ""


def _fetch_line(fetch: FetchEntry) -> str:
    sizes = f"{spell_size(fetch['bytes_sent'])} sent, {spell_size(fetch['bytes_received'])} received"
    failed = f"; {fetch['failed']:,} failed: {fetch['last_failure']}" if fetch["failed"] else ""
    return f"fetched from {fetch['host']}:{fetch['port']}{_times(fetch['count'])} ({sizes}{failed})"


def _call_lines(call: ToolCallEntry) -> list[str]:
    lines = [f"{call['tool']}: {call['summary'][:_COMMAND_WIDTH]}"]
    for verb, paths in (("changed", call["changed"]), ("denied", call["denied"])):
        if paths:
            lines.append(
                f"  {verb} {', '.join(paths[:3])}" + f" and {len(paths) - 3:,} more" * bool(paths[3:])
            )
    return lines


def _run_line(run: RunEntry, hidden: int) -> str:
    status = f" (status {run['exit_code']})" if run["exit_code"] else ""
    beneath = f", and {hidden:,} beneath it" if hidden else ""
    return f"#{run['id']} {command_line(run['argv'], _COMMAND_WIDTH)}{status}{beneath}"


def render(receipt: Receipt, *, brief: bool) -> str:
    text = _Text(receipt, brief)
    sections = {
        "command": text.setting(),
        "record": text.record(),
        "denied": text.denied(enforced=True),
        "audited": text.denied(enforced=False),
        "asks": text.asks(),
        "granted": text.granted(),
        "flagged": text.flagged(),
        "leftovers": text.leftovers(),
        "docker": text.docker(),
        "tests": text.tests(),
        "changed": text.changed(),
        "ran": text.ran(),
        "calls": text.tool_calls(),
        "network": text.network(),
        "snapshot": text.snapshot(),
        "scrubbed": text.scrubbed(),
        "gaps": text.gaps(),
        "seal": iter([receipt["seal"]] if receipt["seal"] and not brief else []),
    }
    return f"{'fumehood: ' * brief}{text.headline()}\n" + "".join(map(section, sections, sections.values()))
