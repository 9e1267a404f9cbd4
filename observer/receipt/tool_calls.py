"""Groups a session's effects by the tool calls that its agent says it made."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fumehood.observer.events import Mark
    from fumehood.observer.receipt.model import ChangeEntry, RunEntry, ToolCallEntry


class _Call:
    def __init__(self, start: Mark) -> None:
        self.start = start
        self.ended_at: str | None = None
        self.ran: dict[int, None] = {}
        self.changed: set[str] = set()
        self.denied: dict[str, None] = {}

    def is_named_in(self, line: str) -> bool:
        summary = self.start["summary"]
        return bool(summary) and summary.removesuffix(" ...") in line

    def entry(self, changed_paths: set[str]) -> ToolCallEntry:
        return {
            "id": self.start["id"],
            "tool": self.start["tool"],
            "summary": self.start["summary"],
            "started_at": self.start["time"],
            "ended_at": self.ended_at,
            "ran": [*self.ran],
            "changed": sorted(self.changed & changed_paths),
            "denied": [*self.denied],
        }


class ToolCalls:
    """An exec belongs to its parent's call. If that has none, to the call that is open when it starts."""

    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._open: dict[str, _Call] = {}
        self._call_of: dict[int | None, _Call] = {}

    def mark(self, mark: Mark, ran: dict[int, RunEntry]) -> None:
        self._disown(mark["by"], ran)
        call = self._open.pop(mark["id"], None)
        if mark["phase"] == "start":
            self._calls.append(_Call(mark))
            self._open[mark["id"]] = self._calls[-1]
        elif call:
            call.ended_at = mark["time"]
            call.changed |= {
                each["path"] for each in mark.get("touched", ()) if each["by"] not in self._call_of
            }

    def _disown(self, marker: int | None, ran: dict[int, RunEntry]) -> None:
        """The hook that made the mark is no effect of a call, nor is the shell that started it."""
        while marker is not None and (call := self._call_of.pop(marker, None)):
            del call.ran[marker]
            marker = ran[marker]["parent"]
            if any(ran[other]["parent"] == marker for other in reversed(call.ran)):
                return

    def _current(self, argv: list[str]) -> _Call | None:
        """Of calls that overlap, the one that names this command; else the latest."""
        calls, line = list(self._open.values())[::-1], " ".join(argv)
        return next((each for each in calls if each.is_named_in(line)), calls[0] if calls else None)

    def exec(self, run: RunEntry) -> None:
        if self._calls and (call := self._call_of.get(run["parent"]) or self._current(run["argv"])):
            self._call_of[run["id"]] = call
            call.ran[run["id"]] = None

    def deny(self, actor: int, target: str) -> None:
        if call := self._call_of.get(actor) or self._current([]):
            call.denied[target] = None

    def listed(self, changed: list[ChangeEntry]) -> list[ToolCallEntry]:
        if not self._calls:
            return []
        paths = {change["path"] for change in changed}
        for change in changed:
            for call in filter(None, map(self._call_of.get, change["by"])):
                call.changed.add(change["path"])
        return [call.entry(paths) for call in self._calls]
