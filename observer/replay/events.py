"""An effect log as a stream of checked events, with what the log lacks. Memory does not grow with it."""

from collections import Counter
from collections.abc import Iterator
from typing import Generic, TypeVar

from fumehood.base.gaps import Gap
from fumehood.base.text import counted
from fumehood.observer.events import Event, Exec, Header
from fumehood.observer.log.chain_watch import ALTERED
from fumehood.observer.log.reader import LogReader
from fumehood.observer.log.shapes import SHAPES
from fumehood.observer.log.validation import UnknownEvent

KINDS = ("header", *(kind for kind in SHAPES if kind != "seal"))
_REMEMBERED = 200_000
_NAME_WIDTH = 40
_MAX_UNKNOWN_KINDS = 20

ReplayEvent = Header | Event | UnknownEvent
_Value = TypeVar("_Value")


class Recent(Generic[_Value]):
    """A table that forgets what has long gone unused."""

    def __init__(self) -> None:
        self._new: dict[int, _Value] = {}
        self._old: dict[int, _Value] = {}

    def put(self, key: int, value: _Value) -> None:
        if len(self._new) >= _REMEMBERED:
            self._old, self._new = self._new, {}
        self._new[key] = value

    def get(self, key: int) -> _Value | None:
        value = self._new.get(key)
        if value is None and (value := self._old.get(key)) is not None:
            self.put(key, value)
        return value


class Actors:
    """Names the programs that a log's events refer to by number."""

    def __init__(self, header: Header) -> None:
        self.header = header
        self.cwd = header.get("cwd") or next(iter(header["roots"]), "/")
        self._programs = Recent[str]()

    def note(self, event: Exec) -> None:
        name = (event["argv"][0] if event["argv"] else "") or event["exe"]
        self._programs.put(event["id"], name.rpartition("/")[2][:_NAME_WIDTH])

    def actor(self, exec_id: int | None) -> str:
        return f"{self._programs.get(exec_id) or '?'}#{exec_id}" if exec_id else "-"


class Replay(Actors):
    def __init__(self, log: LogReader) -> None:
        super().__init__(log.header)
        self._log = log
        self._line = 1
        self._last_number = 0
        self._lost = 0
        self.home = log.header.get("home") or "/"
        self.count = 0
        self.unknown_kinds: Counter[str] = Counter()
        self.has_ended = False

    def events(self) -> Iterator[ReplayEvent]:
        """The header first."""
        self.count = 1
        yield self.header
        for self._line, event in self._log.events(skip=("seal",)):  # noqa: B020 - `reject` names the line
            if isinstance(event, UnknownEvent):
                self._count_unknown(event.kind[:_NAME_WIDTH])
            elif event["kind"] == "seal":
                continue
            else:
                if type(number := event.get("seq")) is int:
                    self._last_number = number
                if event["kind"] == "exec":
                    self.note(event)
                elif event["kind"] == "lost":
                    self._lost = max(self._lost, event["total"])
                elif event["kind"] == "end":
                    self._lost, self.has_ended = max(self._lost, event["lost_events"]), True
            self.count += 1
            yield event

    def _count_unknown(self, kind: str) -> None:
        has_room = kind in self.unknown_kinds or len(self.unknown_kinds) < _MAX_UNKNOWN_KINDS
        self.unknown_kinds[kind if has_room else "others"] += 1

    def reject(self) -> None:
        """Counts the latest line as damaged."""
        self._log.damaged_lines.append(self._line)

    def chain_gap(self, *, is_supervised: bool = False) -> Gap | None:
        return self._log.chain_gap(is_finished=self.has_ended and not (is_supervised or self._log.is_cut))

    def holes(self, *, is_supervised: bool) -> Iterator[str]:
        """Each reason why the events may not be all that happened. Ask after the last one."""
        if self._lost:
            yield f"{counted(self._lost, 'event was', 'events were')} lost while recording"
        if damaged := self._log.damaged_lines:
            yield f"{counted(len(damaged), 'line')} could not be read, from line {damaged[0]}"
        elif (missing := self._last_number + 1 - self.count) > 0:
            yield f"{counted(missing, 'event is', 'events are')} missing from the log's numbering"
        if (gap := self.chain_gap(is_supervised=is_supervised)) and gap.code == ALTERED:
            yield gap.text
        if is_supervised and not self.has_ended:
            yield "the session is still live; --follow waits for the rest"
        elif self._log.is_cut:
            yield "the log is cut off in the middle of a line"
        elif not self.has_ended:
            yield "the record stops before the session's end"
