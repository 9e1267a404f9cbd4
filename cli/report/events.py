"""The timeline's rows, in the words of `replay`."""

import json

from fumehood.base.text import Json, counted
from fumehood.cli.report import limits
from fumehood.cli.report.clock import Clock
from fumehood.cli.report.commands import Commands
from fumehood.cli.report.limits import Omissions, shown
from fumehood.cli.text.timeline_lines import TimelineText
from fumehood.observer.replay.events import FILE_KINDS, Replay

# These tell of no moment: the summary and the list of changes have them.
_UNTIMED = frozenset(("header", "change", "content"))
_GROUPS = {
    **dict.fromkeys(FILE_KINDS, "files"),
    **dict.fromkeys(("exec", "exit"), "commands"),
    **dict.fromkeys(("connect", "listen"), "network"),
    "deny": "denials",
}
_PLENTIFUL = ("files", "commands")
_KIND_WIDTH = 40

Row = tuple[float | None, str, str, int | None, str]  # time, group, kind, command, detail


class Events(TimelineText):
    def __init__(self, replay: Replay, clock: Clock, commands: Commands, omissions: Omissions) -> None:
        super().__init__(replay)
        self.rows: list[Row] = []
        self.exits: dict[int, float | None] = {}
        characters = late = left_out = 0
        for event in replay.events():
            if (kind := event["kind"]) in _UNTIMED:
                continue
            group, actor = _GROUPS.get(kind, "session"), event.get("by") or event.get("id")
            place = commands.place(actor) if type(actor) is int else None
            if kind == "exit" and place is not None:
                self.exits[place] = clock.elapsed(event["time"])
            if len(self.rows) >= limits.MOST_EVENTS or characters >= limits.MOST_TIMELINE_CHARACTERS:
                if group in _PLENTIFUL or late >= limits.MOST_LATE_EVENTS:
                    left_out += 1
                    continue
                late += 1
            if kind == "deny":
                kind = "denied" if event["enforced"] else "audited"
            detail = shown(self._detail(event))
            characters += len(detail)
            self.rows.append(
                (clock.elapsed(event.get("time")), group, shown(kind[:_KIND_WIDTH]), place, detail)
            )
        self.note = None
        if left_out:
            self.note = (
                f"The timeline is whole for its first {counted(len(self.rows) - late, 'event')}, and lacks"
                f" {left_out:,} later ones. `fumehood replay` prints all."
            )
            omissions.append(self.note)

    def _detail(self, event: Json) -> str:
        if describe := self._details.get(event["kind"]):
            return describe(event)
        try:
            return json.dumps({name: event[name] for name in event if name not in ("kind", "time", "seq")})
        except RecursionError:
            return "nested too deeply to show"
