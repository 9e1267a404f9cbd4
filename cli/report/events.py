"""The timeline's rows, in the words of `replay`."""

from collections.abc import Iterator

from fumehood.base.text import counted
from fumehood.cli.report import limits
from fumehood.cli.report.clock import Clock
from fumehood.cli.report.commands import Commands
from fumehood.cli.report.limits import Omissions, shown
from fumehood.cli.report.model import EventRow
from fumehood.cli.text.timeline_lines import TimelineText, actor_of, unknown_fields
from fumehood.observer.events import Event
from fumehood.observer.log.shapes import FILE_KINDS
from fumehood.observer.log.validation import UnknownEvent
from fumehood.observer.replay.events import Replay

_GROUPS = {
    **dict.fromkeys((*FILE_KINDS, "layer"), "files"),
    **dict.fromkeys(("exec", "exit"), "commands"),
    **dict.fromkeys(("connect", "connect_result", "lookup", "listen", "publish", "fetch"), "network"),
    "deny": "denials",
    "read": "reads",
    "secret_read": "secrets",
}
_PLENTIFUL = ("files", "commands", "reads")
_MOST_READS = 10_000  # so that they leave room for the rest
_KIND_WIDTH = 40


class Events(TimelineText):
    def __init__(self, replay: Replay, clock: Clock, commands: Commands, omissions: Omissions) -> None:
        super().__init__(replay)
        self._source, self._clock, self._commands, self._omissions = replay, clock, commands, omissions
        # These two are known once the rows are read.
        self.exits: dict[int, float | None] = {}
        self.note: str | None = None

    def rows(self) -> Iterator[EventRow]:
        clock, commands, omissions = self._clock, self._commands, self._omissions
        count = characters = late = left_out = reads = 0
        for event in self._source.events():
            if isinstance(event, UnknownEvent):
                kind = event.kind
            # These tell of no moment: the summary and the list of changes have them.
            elif event["kind"] == "header" or event["kind"] == "change" or event["kind"] == "content":
                continue
            else:
                kind = event["kind"]
            group, place = _GROUPS.get(kind, "session"), commands.place(actor_of(event))
            if kind == "exit" and place is not None:
                self.exits[place] = clock.elapsed(event["time"])
            if group == "reads" and (reads := reads + 1) > _MOST_READS:
                continue
            if count >= limits.MOST_EVENTS or characters >= limits.MOST_TIMELINE_CHARACTERS:
                if group in _PLENTIFUL or late >= limits.MOST_LATE_EVENTS:
                    left_out += 1
                    continue
                late += 1
            if kind == "deny":
                kind, group = ("denied", group) if event.get("enforced") else ("audited", "audited")
            detail = shown(self._detail(event))
            count, characters = count + 1, characters + len(detail)
            label = kind if kind in _GROUPS else shown(kind[:_KIND_WIDTH])
            yield clock.elapsed(event.get("time")), group, label, place, detail
        if reads > _MOST_READS:
            omissions.append(f"The timeline has only the first {_MOST_READS:,} of {reads:,} plain reads.")
        if left_out:
            self.note = (
                f"The timeline is whole for its first {counted(count - late, 'event')}, and lacks"
                f" {left_out:,} later ones. `fumehood replay RECORD` prints all."
            )
            omissions.append(self.note)

    def _detail(self, event: Event | UnknownEvent) -> str:
        if not isinstance(event, UnknownEvent):
            return self.detail(event)
        try:
            return unknown_fields(event)
        except RecursionError:
            return "nested too deeply to show"
