"""The receipt for people. What needs attention comes first, and noise is folded into counts."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from fumehood.base.text import Json, command_line, counted, printable
from fumehood.base.times import seconds_since_epoch

_BRIEF_ITEMS, _FULL_ITEMS = 5, 100
_COMMAND_WIDTH = 100
_NOISE = re.compile(r".*?/(?:\.git|node_modules|__pycache__|\.venv|\.(?:mypy|pytest|ruff)_cache|\.tox)/")
# True of every such session on the host, so no news after each run.
_STANDING_GAPS = frozenset(
    {"later-sockets", "abstract-sockets", "inner-sandbox", "fifos", "stale-sealed-folders"}
    | {"absent-deny", "later-matches", "nested-namespace"}
)


def section(title: str, lines: Iterable[str]) -> str:
    return "".join(f"  {'' if index else title:10}{printable(line)}\n" for index, line in enumerate(lines))


class _Text:
    def __init__(self, receipt: Json, brief: bool) -> None:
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

    def _by(self, entry: Json) -> str:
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
        }.get(receipt["state"]) or outcomes.get(receipt["ended_by"], f"exited {status}")
        name = f" ({receipt['name']})" if receipt["name"] else ""
        return printable(
            f"session {receipt['session']}{name} {outcome}{self._duration()} [{receipt['backend']}]"
        )

    def _duration(self) -> str:
        try:
            ended, started = (
                seconds_since_epoch(self._receipt[key] or "") for key in ("ended_at", "started_at")
            )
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

    def denied(self, *, enforced: bool) -> Iterator[str]:
        return self._capped(
            [
                [
                    f"{denial['kind']} {denial['target']}{_times(denial['count'])}{self._by(denial)}",
                    f"  rule: {denial['rule']}; {denial['hint']}",
                ]
                for denial in self._receipt["denied"]
                if denial["enforced"] == enforced
            ]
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

    def changed(self) -> Iterator[str]:
        items, folded = [], Counter[tuple[str, str]]()
        for change in self._receipt["changed"]:
            if noise := _NOISE.match(change["path"]):
                folded[noise[0], change["rule"]] += 1
                continue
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
            yield from self._capped([[_run_line(run)] for run in runs])

    def network(self) -> Iterator[str]:
        items = [
            [f"listened on {each['address']} port {each['port']}/{each['protocol']}{self._by(each)}"]
            for each in self._receipt["listening"]
        ]
        items += [
            [f"connected to {each['target']}{_times(each['count'])}{self._by(each)}"]
            for each in self._receipt["connected"]
            if not self._brief or each["protocol"] != "unix"
        ]
        return self._capped(items)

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


def _program(run: Json) -> str:
    path: str = (run["argv"] or [""])[0] or run["exe"]
    return os.path.basename(path)[:40]


def _times(count: int) -> str:
    return f" x{count:,}" if count > 1 else ""


def _run_line(run: Json) -> str:
    status = "" if not run["exit_code"] else f" (status {run['exit_code']})"
    return f"#{run['id']} {command_line(run['argv'], _COMMAND_WIDTH)}{status}"


def render(receipt: Json, *, brief: bool) -> str:
    text = _Text(receipt, brief)
    sections = {
        "command": text.setting(),
        "record": text.record(),
        "denied": text.denied(enforced=True),
        "audited": text.denied(enforced=False),
        "flagged": text.flagged(),
        "leftovers": text.leftovers(),
        "changed": text.changed(),
        "ran": text.ran(),
        "network": text.network(),
        "scrubbed": text.scrubbed(),
        "gaps": text.gaps(),
    }
    return f"{'fumehood: ' * brief}{text.headline()}\n" + "".join(map(section, sections, sections.values()))
