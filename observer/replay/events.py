"""An effect log as a stream of checked events, with what the log lacks. Memory does not grow with it."""

from collections import Counter
from collections.abc import Iterator
from typing import Generic, TypeVar

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.base.text import Json, counted
from fumehood.observer.log.chain_watch import ALTERED
from fumehood.observer.log.reader import LogReader

FILE_KINDS = ("create", "open", "write", "map", "attr", "rename", "link", "delete")
_REMEMBERED = 200_000
_NAME_WIDTH = 40
_MAX_UNKNOWN_KINDS = 20

_TEXT, _NUMBER, _FLAG, _LIST = (str,), (int,), (bool,), (list,)
_ANY_TEXT, _ANY_NUMBER = (str, type(None)), (int, type(None))
_Shape = dict[str, tuple[type, ...]]
_FILE: _Shape = {"by": _NUMBER, "path": _TEXT, "rule": _TEXT}
_OUTCOME: _Shape = {"ended_by": _ANY_TEXT, "exit_code": _ANY_NUMBER}
_HEADER: _Shape = {
    **dict.fromkeys(("session", "user", "host", "backend", "started_at"), _TEXT),
    **dict.fromkeys(("name", "home", "cwd"), _ANY_TEXT),
    **dict.fromkeys(("command", "roots", "gaps"), _LIST),
}
_SHAPES: dict[str, _Shape] = {
    "exec": {"id": _NUMBER, "parent": _ANY_NUMBER, "pid": _NUMBER, "argv": _LIST, "exe": _TEXT, "cwd": _TEXT},
    "exit": {"id": _NUMBER, "exit_code": _NUMBER},
    **dict.fromkeys(FILE_KINDS, _FILE),
    **dict.fromkeys(("create", "delete"), _FILE | {"type": _ANY_TEXT}),
    **dict.fromkeys(("rename", "link"), _FILE | {"old_path": _TEXT}),
    "attr": _FILE | {"what": _ANY_TEXT},
    "deny": {
        **dict.fromkeys(("denied", "target", "rule", "hint"), _TEXT),
        "by": _NUMBER,
        "count": _NUMBER,
        "enforced": _FLAG,
    },
    "connect": {"by": _NUMBER, "target": _TEXT, "protocol": _TEXT, "count": _NUMBER},
    "listen": {"by": _NUMBER, "address": _TEXT, "port": _NUMBER, "protocol": _TEXT},
    "leftover": {"id": _ANY_NUMBER, "pid": _NUMBER, "argv": _LIST, "ports": _LIST, "killed": _FLAG},
    "env": {"dropped": _LIST},
    "gap": {"code": _TEXT, "text": _TEXT},
    "lost": {"total": _NUMBER},
    "command_end": _OUTCOME,
    "change": {"path": _TEXT, "old_path": _ANY_TEXT, "change": _TEXT, "by": _LIST, "rule": _TEXT},
    "ask": {"id": _TEXT, "what": _TEXT, "by": _NUMBER},
    "decision": {"id": _TEXT, "decision": _TEXT, "decided_by": _TEXT},
    "grant": {"action": _TEXT, "path": _TEXT, "granted_by": _TEXT},
    "mark": {"phase": _TEXT, "tool": _TEXT, "summary": _TEXT, "by": _NUMBER},
    "call": {"call": _TEXT, "about": _ANY_TEXT, "by": _NUMBER},
    "fetch": {
        "host": _TEXT,
        "port": _NUMBER,
        "outcome": _TEXT,
        "sent": _NUMBER,
        "received": _NUMBER,
        "by": _NUMBER,
    },
    "docker": {"what": _TEXT, "outcome": _TEXT, "by": _NUMBER},
    "container": {"id": _TEXT, "name": _ANY_TEXT, "state": _TEXT, "by": _NUMBER},
    "content": {"path": _TEXT},
    "end": _OUTCOME | {"lost_events": _NUMBER},
}
_ITEMS = {"by": int, "ports": int, "gaps": dict}
_FIELDS = {kind: (("time", _TEXT), *shape.items()) for kind, shape in _SHAPES.items()}
KINDS = ("header", *_SHAPES)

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


def _misfit(event: Json, fields: tuple[tuple[str, tuple[type, ...]], ...]) -> str | None:
    """The first field that is missing or of the wrong type: a log may come from anywhere."""
    for name, expected in fields:
        value = event.get(name)
        if type(value) not in expected:
            return name
        if expected is _LIST and not {_ITEMS.get(name, str)}.issuperset(map(type, event[name])):
            return name
    return None


class Replay:
    def __init__(self, log: LogReader) -> None:
        if field := _misfit(log.header, tuple(_HEADER.items())):
            raise FumehoodError(
                f"{log.name} has a damaged header: '{field}' is missing or of the wrong type",
                "Get a fresh copy of the log from the host that recorded it.",
            )
        self._log = log
        self._programs = Recent[str]()
        self._line = 1
        self._last_number = 0
        self._lost = 0
        self.header = log.header
        self.cwd: str = log.header.get("cwd") or next(iter(log.header["roots"]), "/")
        self.home: str = log.header.get("home") or "/"
        self.count = 0
        self.unknown_kinds: Counter[str] = Counter()
        self.has_ended = False

    def events(self) -> Iterator[Json]:
        """The header first. An event of a known kind has that kind's fields; of another, only `kind`."""
        self.count = 1
        yield self.header
        for self._line, event in self._log.events(skip=("seal",)):  # noqa: B020 - `reject` names the line
            kind = event["kind"]
            if (fields := _FIELDS.get(kind)) is None:
                if kind == "seal":
                    continue
                if kind == "header":
                    self.reject()
                    continue
                self._count_unknown(kind[:_NAME_WIDTH])
            elif _misfit(event, fields):
                self.reject()
                continue
            else:
                if type(number := event.get("seq")) is int:
                    self._last_number = number
                if kind == "exec":
                    name = (event["argv"] and event["argv"][0]) or event["exe"]
                    self._programs.put(event["id"], name.rpartition("/")[2][:_NAME_WIDTH])
                elif kind == "lost":
                    self._lost = max(self._lost, event["total"])
                elif kind == "end":
                    self._lost, self.has_ended = max(self._lost, event["lost_events"]), True
            self.count += 1
            yield event

    def _count_unknown(self, kind: str) -> None:
        has_room = kind in self.unknown_kinds or len(self.unknown_kinds) < _MAX_UNKNOWN_KINDS
        self.unknown_kinds[kind if has_room else "others"] += 1

    def reject(self) -> None:
        """Counts the latest line as damaged."""
        self._log.damaged_lines.append(self._line)

    def actor(self, exec_id: int | None) -> str:
        return f"{self._programs.get(exec_id) or '?'}#{exec_id}" if exec_id else "-"

    def chain_gap(self, *, is_supervised: bool = False) -> Gap | None:
        return self._log.chain.gap(is_finished=self.has_ended and not (is_supervised or self._log.is_cut))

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
