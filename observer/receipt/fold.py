"""The receipt: a pure fold over an effect log."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import lineage, rebase
from fumehood.base.text import Json, counted
from fumehood.observer.events import FILE_EVENTS
from fumehood.observer.log.chain_watch import ALTERED
from fumehood.observer.log.reader import LogReader
from fumehood.observer.receipt.file_states import Transition
from fumehood.observer.receipt.gateway_uses import GatewayUses
from fumehood.observer.receipt.net_changes import net_changes
from fumehood.observer.receipt.runs_later import runs_later
from fumehood.observer.receipt.test_runs import runs_of_tests
from fumehood.observer.receipt.tool_calls import ToolCalls
from fumehood.observer.receipt.touched import Touched

_MAX_UNKNOWN_KINDS, _KIND_WIDTH = 20, 40
_NONE = type(None)
_Shape = dict[str, type | tuple[type, ...]]

_HEADER: _Shape = {
    "format": int,
    "session": str,
    "name": (str, _NONE),
    "profile": str,
    "labels": dict,
    "command": list,
    "user": str,
    "host": str,
    "kernel": str,
    "version": str,
    "backend": str,
    "started_at": str,
    "roots": list,
    "policy": dict,
}
_EXEC: _Shape = {"id": int, "parent": (int, _NONE), "pid": int, "argv": list, "exe": str, "cwd": str}
_DENIAL: _Shape = {"target": str, "rule": str, "hint": str, "enforced": bool}
_CHANGE: _Shape = {"path": str, "change": str, "type": str, "by": list, "rule": str}
_RENAME: _Shape = {"old_path": str, "modified": bool, "replaced": bool}
_LEFTOVER: _Shape = {"id": (int, _NONE), "pid": int, "argv": list, "ports": list, "killed": bool}
_DECISION: _Shape = {"decision": str, "decided_by": str, "answer": (str, _NONE)}
_GRANT: _Shape = {"time": str, "action": str, "path": str, "rule": str, "granted_by": str}
_MARK: _Shape = {"time": str, "phase": str, "id": str, "tool": str, "summary": str, "by": int}
_FETCH: _Shape = {"host": str, "port": int, "outcome": str, "sent": int, "received": int, "by": int}
_DOCKER: _Shape = {"what": str, "request": str, "outcome": str, "by": int}
_CONTAINER: _Shape = {"id": str, "name": (str, _NONE), "image": (str, _NONE), "state": str, "by": int}
_LIST_ITEMS = {"command": str, "roots": str, "argv": str, "by": int, "ports": int, "dropped": str}


def _take(event: Json, shape: _Shape) -> Json:
    """The named fields, checked, since a log may come from anywhere."""
    fields = {}
    for name, expected in shape.items():
        value = fields[name] = event[name]
        if not isinstance(value, expected):
            raise TypeError(name)
        if expected is list and not all(isinstance(item, _LIST_ITEMS[name]) for item in event[name]):
            raise TypeError(name)
    return fields


def _field(event: Json, name: str, expected: type | tuple[type, ...]) -> Any:
    return _take(event, {name: expected})[name]


def _snapshot_facts(stored: Json) -> Json:
    left_out = [_take(each, {"path": str, "reason": str}) for each in stored["left_out"]]
    return {**_take(stored, {"files": int, "bytes": int, "left_out_count": int}), "left_out": left_out}


class _Fold:
    def __init__(self, header: Json) -> None:
        self._header = _take(header, _HEADER)
        links = (_take(each, {"path": str, "link": str}) for each in header.get("linked", ()))
        self._links = {each["path"]: each["link"] for each in links}
        self._snapshot = _snapshot_facts(header["snapshot"]) if header.get("snapshot") else None
        self._ran: dict[int, Json] = {}
        self._touched = Touched()
        self._changed: list[Json] = []
        self._denied: dict[tuple[object, ...], Json] = {}
        self._connected: dict[tuple[object, ...], Json] = {}
        self._listening: dict[tuple[object, ...], Json] = {}
        self._leftovers: dict[int, Json] = {}
        self._gaps: dict[tuple[str, str], Json] = {}
        self._outcome: Json = {"ended_by": None, "exit_code": None}
        self._has_command_ended = False
        self._ended_at: str | None = None
        self._lost = 0
        self._asks: dict[str, Json] = {}
        self._grants: list[Json] = []
        self._tool_calls = ToolCalls()
        self._gateways = GatewayUses()
        self.sealed_through = 0
        self._unknown: Counter[str] = Counter()
        self._dropped_env: set[str] = set()
        self._seal: str | None = None
        self.handlers: dict[str, Callable[[Json], None]] = {
            **dict.fromkeys(FILE_EVENTS, self._file),
            "exec": self._exec,
            "exit": self._exit,
            "change": self._change,
            "deny": self._deny,
            "connect": self._connect,
            "listen": self._listen,
            "leftover": self._leftover,
            "gap": self.add_gap,
            "env": self._scrubbed,
            "ask": self._ask,
            "decision": self._decide,
            "grant": lambda event: self._grants.append(_take(event, _GRANT)),
            "mark": self._mark,
            "fetch": lambda event: self._gateways.fetch(_take(event, _FETCH)),
            "docker": lambda event: self._gateways.docker(_take(event, _DOCKER)),
            "container": lambda event: self._gateways.container(
                _take({"name": None, "image": None, **event}, _CONTAINER)
            ),
            "call": lambda event: None,
            "lost": self._lose,
            "command_end": self._command_end,
            "end": self._end,
            "seal": self._sealed,
        }
        for gap in header["gaps"]:
            self.add_gap(gap)

    def add_gap(self, event: Json) -> None:
        gap = _take(event, {"code": str, "text": str})
        self._gaps[gap["code"], gap["text"]] = gap

    def _file(self, event: Json) -> None:
        _take(event, {"path": str, "by": int, "rule": str})
        _take({"type": "", "old_path": "", **event}, {"type": str, "old_path": str})
        self._touched.add(event)

    def _exec(self, event: Json) -> None:
        run = {**_take(event, _EXEC), "started_at": _field(event, "time", str), "exit_code": None}
        if event.get("argv_cut"):
            run["argv_cut"] = True
        self._ran[run["id"]] = run
        self._tool_calls.exec(run)

    def _exit(self, event: Json) -> None:
        """A program that replaced itself with another shares that one's status: they are one process."""
        run, code = self._ran.get(event["id"]), _field(event, "exit_code", int)
        while run and run["exit_code"] is None:
            run["exit_code"] = code
            earlier = self._ran.get(run["parent"])
            run = earlier if earlier and earlier["pid"] == run["pid"] else None

    def _change(self, event: Json) -> None:
        self._changed.append(_take(event, _CHANGE | _RENAME if event["change"] == "renamed" else _CHANGE))

    @staticmethod
    def _tally(
        table: dict[tuple[object, ...], Json], fields: Json, event: Json, *, counts: bool = True
    ) -> None:
        actor, count = _field(event, "by", int), _field(event, "count", int) if counts else 0
        entry = table.setdefault(tuple(fields.values()), {**fields, "by": set()})
        if counts:
            entry["count"] = entry.get("count", 0) + count
        if actor:
            entry["by"].add(actor)

    def _deny(self, event: Json) -> None:
        fields = {"kind": _field(event, "denied", str), **_take(event, _DENIAL)}
        # One entry for each target and rule, even if the best hint changed meanwhile.
        hint = fields.pop("hint")
        self._tally(self._denied, fields, event)
        self._denied[tuple(fields.values())].setdefault("hint", hint)
        self._tool_calls.deny(event["by"], fields["target"])

    def _ask(self, event: Json) -> None:
        ask = {
            **_take(event, {"id": str, "what": str, "rule": (str, _NONE)}),
            "kind": _field(event, "asks", str),
        }
        undecided = dict.fromkeys(("decision", "decided_by", "answer", "decided_at"))
        by = [actor] if (actor := _field(event, "by", int)) else []
        self._asks[ask["id"]] = {**ask, "by": by, "asked_at": _field(event, "time", str), **undecided}

    def _decide(self, event: Json) -> None:
        self._asks[event["id"]] |= {**_take(event, _DECISION), "decided_at": _field(event, "time", str)}

    def _mark(self, event: Json) -> None:
        touched = [_take(each, {"path": str, "by": int}) for each in event.get("touched", ())]
        self._tool_calls.mark(_take(event, _MARK), touched, self._ran)

    def _connect(self, event: Json) -> None:
        self._tally(self._connected, {**_take(event, {"target": str, "protocol": str}), "host": None}, event)

    def _listen(self, event: Json) -> None:
        fields = _take(event, {"address": str, "port": int, "protocol": str})
        self._tally(self._listening, fields, event, counts=False)

    def _leftover(self, event: Json) -> None:
        leftover = _take(event, _LEFTOVER)
        self._leftovers[leftover["pid"]] = leftover

    def _scrubbed(self, event: Json) -> None:
        self._dropped_env.update(_field(event, "dropped", list))

    def count_unknown(self, event: Json) -> None:
        kind = event["kind"][:_KIND_WIDTH]
        self._unknown[
            kind if kind in self._unknown or len(self._unknown) < _MAX_UNKNOWN_KINDS else "other"
        ] += 1

    def _lose(self, event: Json) -> None:
        self._lost = _field(event, "total", int)

    def _command_end(self, event: Json) -> None:
        self._outcome = _take(event, {"ended_by": (str, _NONE), "exit_code": (int, _NONE)})
        self._has_command_ended = True

    def _end(self, event: Json) -> None:
        lost, time = _field(event, "lost_events", int), _field(event, "time", str)
        self._command_end(event)
        self._lost, self._ended_at = lost, time

    def _sealed(self, event: Json) -> None:
        self._seal, self.sealed_through = _field(event, "hash", str), _field(event, "through", int)

    @property
    def has_ended(self) -> bool:
        return self._ended_at is not None

    def _flag_for(self, path: str) -> str | None:
        linked = (each for each in lineage(path) if each in self._links) if self._links else ()
        names = (path, *(rebase(path, target, self._links[target]) for target in linked))
        return next(filter(None, map(runs_later, names)), None)

    def receipt(self, *, is_supervised: bool, is_whole: bool) -> Json:
        has_ended = self._ended_at is not None
        if has_ended:
            state = "exited"
        elif is_supervised:
            state = "kept" if self._has_command_ended else "running"
        else:
            state = "abandoned"
            self.add_gap({"code": "abandoned", "text": "the record stops before the session's end"})
        lost = self._lost if is_whole and state != "abandoned" else None

        changed = self._changed if has_ended else net_changes(self._touched)
        for change in changed:
            if change["type"] != "folder" and (kind := self._flag_for(change["path"])):
                change["flagged"] = kind

        ran = sorted(self._ran.values(), key=lambda run: run["id"])

        def listed(table: dict[tuple[object, ...], Json]) -> list[Json]:
            return [{**entry, "by": sorted(entry["by"])} for entry in table.values()]

        return {
            **self._header,
            "ended_at": self._ended_at,
            "state": state,
            **self._outcome,
            "complete": lost == 0,
            "settled": has_ended,
            "lost_events": lost,
            "gaps": list(self._gaps.values()),
            "seal": self._seal,
            "ran": ran,
            "tests": runs_of_tests(ran),
            "changed": changed,
            "denied": listed(self._denied),
            "connected": listed(self._connected) + self._gateways.connected(),
            "listening": listed(self._listening),
            "leftovers": list(self._leftovers.values()),
            "asks": list(self._asks.values()),
            "grants": self._grants,
            **self._gateways.sections(),
            "tool_calls": self._tool_calls.listed(changed),
            "snapshot": self._snapshot,
            "dropped_env": sorted(self._dropped_env),
            "unknown_events": dict(self._unknown),
        }


def fold_receipt(
    log: LogReader, *, is_supervised: bool = False, transitions: list[Transition] | None = None
) -> Json:
    """Ask after the supervisor before opening the log, or a session that ends between looks abandoned.

    What a snapshot knows of each changed path is added to `transitions`.
    """
    try:
        fold = _Fold(log.header)
    except (KeyError, TypeError) as error:
        raise FumehoodError(
            f"{log.name} has a damaged header: {error} is missing or of the wrong type",
            "Get a fresh copy of the log from the host that recorded it.",
        ) from None
    kept = [] if transitions is None else transitions
    fold.handlers["content"] = lambda event: kept.append(Transition.from_event(event))
    skipped = (*(FILE_EVENTS if log.has_ended else ()), *(["content"] if transitions is None else ()))
    missing = seals = 0
    # The "change" events of a settled log supersede its file events.
    for line, event in log.events(skip=skipped):
        try:
            fold.handlers.get(event["kind"], fold.count_unknown)(event)
        except (KeyError, TypeError, ValueError, OverflowError):
            log.damaged_lines.append(line)
        if event["kind"] == "seal" and not log.is_abridged:
            seals += 1
            missing = max(missing, fold.sealed_through + 1 + seals - line)
    if missing:
        fold.add_gap({"code": "damaged", "text": "lines are missing: see `fumehood verify`"})
    if log.damaged_lines:
        lines = counted(len(log.damaged_lines), "line")
        fold.add_gap(
            {"code": "damaged", "text": f"{lines} could not be read, from line {log.damaged_lines[0]}"}
        )
    # A live log's last line may simply be on its way.
    is_cut = log.is_cut and not is_supervised
    if is_cut:
        fold.add_gap({"code": "cut", "text": "the log is cut off in the middle of a line"})
    is_whole = not (log.damaged_lines or missing or is_cut)
    is_finished = fold.has_ended and not (is_supervised or is_cut)
    if doubt := None if log.is_abridged else log.chain.gap(is_finished=is_finished):
        fold.add_gap(doubt._asdict())
        is_whole = is_whole and doubt.code != ALTERED
    receipt = fold.receipt(is_supervised=is_supervised, is_whole=is_whole)
    return receipt | {"seal": None} if doubt else receipt
