"""Groups a session's effects by the tool calls that its agent says it made."""

from fumehood.base.text import Json


class ToolCalls:
    """An exec belongs to its parent's call. If that has none, to the call that is open when it starts."""

    def __init__(self) -> None:
        self._calls: list[Json] = []
        self._open: dict[str, Json] = {}
        self._call_of: dict[int, Json] = {}

    def mark(self, mark: Json, touched: list[Json], ran: dict[int, Json]) -> None:
        self._disown(mark["by"], ran)
        if mark["phase"] == "start":
            fields = {name: mark[name] for name in ("id", "tool", "summary")}
            times = {"started_at": mark["time"], "ended_at": None}
            self._calls.append({**fields, **times, "ran": {}, "changed": set(), "denied": {}})
            self._open.pop(mark["id"], None)
            self._open[mark["id"]] = self._calls[-1]
        elif call := self._open.pop(mark["id"], None):
            call["ended_at"] = mark["time"]
            call["changed"] |= {each["path"] for each in touched if each["by"] not in self._call_of}

    def _disown(self, marker: int, ran: dict[int, Json]) -> None:
        """The hook that made the mark is no effect of a call, nor is the shell that started it."""
        while (call := self._call_of.pop(marker, None)) is not None:
            del call["ran"][marker]
            marker = ran[marker]["parent"]
            if any(ran[other]["parent"] == marker for other in reversed(call["ran"])):
                return

    def _current(self, argv: list[str]) -> Json | None:
        """Of calls that overlap, the one that names this command; else the latest."""
        calls, line = list(self._open.values())[::-1], " ".join(argv)
        return next(
            (each for each in calls if each["summary"] and each["summary"].removesuffix(" ...") in line),
            calls[0] if calls else None,
        )

    def exec(self, run: Json) -> None:
        if self._calls and (call := self._call_of.get(run["parent"]) or self._current(run["argv"])):
            self._call_of[run["id"]] = call
            call["ran"][run["id"]] = None

    def deny(self, actor: int, target: str) -> None:
        if call := self._call_of.get(actor) or self._current([]):
            call["denied"][target] = None

    def listed(self, changed: list[Json]) -> list[Json]:
        if not self._calls:
            return []
        paths = {change["path"] for change in changed}
        for change in changed:
            for call in filter(None, map(self._call_of.get, change["by"])):
                call["changed"].add(change["path"])
        return [
            call
            | {"ran": [*call["ran"]], "changed": sorted(call["changed"] & paths), "denied": [*call["denied"]]}
            for call in self._calls
        ]
