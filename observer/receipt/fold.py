"""The receipt: a pure fold over an effect log."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from sys import intern
from typing import TYPE_CHECKING, assert_never

from fumehood.base.text import counted
from fumehood.observer.log.chain_watch import ALTERED
from fumehood.observer.log.reader import LogReader
from fumehood.observer.log.shapes import FILE_KINDS
from fumehood.observer.log.validation import UnknownEvent
from fumehood.observer.receipt.connections import Connections, named_target
from fumehood.observer.receipt.file_states import Transition
from fumehood.observer.receipt.gateway_uses import GatewayUses, endpoint
from fumehood.observer.receipt.layers import Layers
from fumehood.observer.receipt.net_changes import net_changes
from fumehood.observer.receipt.reads import ReadFiles
from fumehood.observer.receipt.resources import Resources
from fumehood.observer.receipt.runs_later import Flags
from fumehood.observer.receipt.stale_tests import StaleTests, test_entries
from fumehood.observer.receipt.tally import Tally
from fumehood.observer.receipt.test_runs import runs_of_tests
from fumehood.observer.receipt.tool_calls import ToolCalls
from fumehood.observer.receipt.touched import Touched

if TYPE_CHECKING:
    from fumehood.observer import events
    from fumehood.observer.receipt import model


_MAX_UNKNOWN_KINDS, _KIND_WIDTH = 20, 40


def _snapshot_facts(stored: events.SnapshotFacts) -> events.SnapshotFacts:
    return {
        "files": stored["files"],
        "bytes": stored["bytes"],
        "left_out_count": stored["left_out_count"],
        "left_out": [{"path": each["path"], "reason": each["reason"]} for each in stored["left_out"]],
    }


def knows_reads_of_roots(header: events.Header) -> bool:
    return header.get("reads") in ("roots", "all")


def _change_entry(change: events.NetChange) -> model.ChangeEntry:
    entry: model.ChangeEntry = {
        "path": change["path"],
        "change": intern(change["change"]),
        "type": intern(change["type"]),
        "by": change["by"].copy(),  # as parsed, it has room for more
        "rule": intern(change["rule"]),
    }
    if change["change"] == "renamed" and "old_path" in change:
        entry["old_path"] = change["old_path"]
        entry["modified"], entry["replaced"] = change.get("modified", False), change.get("replaced", False)
    if "attributes" in change:
        entry["attributes"] = change["attributes"]
    return entry


class _Fold:
    """Fields are copied by name, so that none that a later version added reaches the receipt unchecked."""

    def __init__(self, header: events.Header, transitions: list[Transition], *, is_settled: bool) -> None:
        self._header, self._transitions, self._is_settled = header, transitions, is_settled
        self._reads, self._level = ReadFiles(), header.get("reads", "none")
        self._stale = StaleTests(header["roots"]) if knows_reads_of_roots(header) else None
        self._flags = Flags(header)
        self._ran: dict[int, model.RunEntry] = {}
        self._touched, self._layers = Touched(), Layers()
        self._changed: list[model.ChangeEntry] = []
        self._next_change = 0
        self._denied: Tally[model.DenialEntry] = Tally()
        self._connections, self._resources = Connections(), Resources()
        self._leftovers: dict[int, events.LeftoverEntry] = {}
        self._discarded: list[events.DiscardedEntry] = []
        self._gaps: dict[tuple[str, str], None] = {}
        self._outcome: events.Outcome | None = None
        self._ended_at: str | None = None
        self._lost = 0
        self._asks: dict[str, model.AskEntry] = {}
        self._grants: list[events.GrantEntry] = []
        self._tool_calls = ToolCalls()
        self._gateways = GatewayUses()
        self._unknown: Counter[str] = Counter()
        self._dropped_env: set[str] = set()
        for gap in header["gaps"]:
            self.add_gap(gap["code"], gap["text"])

    def add(self, event: events.Event) -> None:
        """Raises KeyError or ValueError if earlier events rule it out, as with a decision that has no ask."""
        match event["kind"]:
            case "change":
                self._changed.append(_change_entry(event))
            case "content":
                self._content(event)
            case "exec":
                self._exec(event)
            case "exit":
                self._exit(event)
            case "create" | "open" | "write" | "map" | "attr" | "rename" | "link" | "delete":
                if not self._is_settled:
                    self._touched.add(event)
                if self._stale:
                    self._stale.change(event)
            case "layer":
                self._layers.add(event)
            case "read" | "secret_read":
                self._read(event)
            case "deny":
                self._deny(event)
            case "connect":
                self._connect(event)
            case "connect_result":
                self._connections.result(event)
            case "lookup":
                self._connections.lookup(event)
            case "listen":
                self._connections.listen(event)
            case "publish":
                self._connections.publish(event)
            case "leftover":
                self._leftover(event)
            case "discarded":
                self._discard(event)
            case "gap":
                self.add_gap(event["code"], event["text"])
            case "env":
                self._dropped_env.update(event["dropped"])
            case "ask":
                self._ask(event)
            case "decision":
                self._decide(event)
            case "grant":
                self._grant(event)
            case "mark":
                self._tool_calls.mark(event, self._ran)
            case "call":
                pass
            case "fetch":
                self._gateways.fetch(event)
                if event["outcome"] == "opened":
                    target = endpoint(event["host"], event["port"])
                    self._reads.connect(event["time"], event["by"], target, self._ran)
            case "docker":
                self._gateways.docker(event)
            case "container":
                self._gateways.container(event)
            case "lost":
                self._lost = event["total"]
            case "usage":
                self._resources.use(event)
            case "limit":
                self._resources.hit(event)
            case "overlap":
                self._resources.overlap(event)
            case "command_end":
                self._outcome = event
                self._resources.use(event.get("usage"))
            case "end":
                self._outcome, self._lost, self._ended_at = event, event["lost_events"], event["time"]
                self._resources.use(event.get("usage"))
            case _:
                assert_never(event)

    def _content(self, event: events.Content) -> None:
        # Both kinds are sorted by path, and most paths are in both, where one string will do.
        changed, path = self._changed, event["path"]
        while self._next_change < len(changed) and (known := changed[self._next_change]["path"]) <= path:
            self._next_change += 1
            event["path"] = known if known == path else path
        self._transitions.append(Transition.from_event(event))

    def add_gap(self, code: str, text: str) -> None:
        self._gaps[code, text] = None

    def count_unknown(self, kind: str) -> None:
        kind = kind[:_KIND_WIDTH]
        has_room = kind in self._unknown or len(self._unknown) < _MAX_UNKNOWN_KINDS
        self._unknown[kind if has_room else "other"] += 1

    def _exec(self, event: events.Exec) -> None:
        run: model.RunEntry = {
            "id": event["id"],
            "parent": event["parent"],
            "pid": event["pid"],
            "argv": event["argv"],
            "exe": event["exe"],
            "cwd": event["cwd"],
            "container": event.get("container"),
            "started_at": event["time"],
            "exit_code": None,
        }
        if event.get("found"):
            run["found"] = True
        if event.get("argv_cut"):
            run["argv_cut"] = True
        self._ran[run["id"]] = run
        self._tool_calls.exec(run)
        if self._stale:
            self._stale.exec(run)

    def _read(self, event: events.Read | events.SecretRead) -> None:
        if event["kind"] == "read":
            self._reads.plain(event)
        else:
            self._reads.secret(event)
        if self._stale:
            self._stale.read(event["by"], event["path"])

    def _exit(self, event: events.Exit) -> None:
        """A program that replaced itself with another shares that one's status: they are one process."""
        run = self._ran.get(event["id"])
        while run and run["exit_code"] is None:
            run["exit_code"] = event["exit_code"]
            earlier = None if run["parent"] is None else self._ran.get(run["parent"])
            run = earlier if earlier and earlier["pid"] == run["pid"] else None

    def _deny(self, event: events.Deny) -> None:
        # One entry for each target and rule, even if the best hint changed meanwhile.
        key = kind, target, rule, enforced = (
            event["denied"],
            event["target"],
            event["rule"],
            event["enforced"],
        )
        first: model.DenialEntry = {
            "kind": kind,
            "target": target,
            "rule": rule,
            "enforced": enforced,
            "by": [],
            "count": 0,
            "hint": event["hint"],
        }
        self._denied.add(key, event["by"], first)["count"] += event["count"]
        self._tool_calls.deny(event["by"], target)

    def _connect(self, event: events.Connect) -> None:
        self._connections.connect(event)
        if event["protocol"] != "unix":
            target = named_target(event["target"], event.get("host"))
            self._reads.connect(event["time"], event["by"], target, self._ran)

    def _leftover(self, event: events.Leftover) -> None:
        self._leftovers[event["pid"]] = {
            "id": event["id"],
            "pid": event["pid"],
            "argv": event["argv"],
            "ports": event["ports"],
            "killed": event["killed"],
        }

    def _discard(self, event: events.Discarded) -> None:
        self._discarded.append(
            {"path": event["path"], "type": event["type"], "files": event["files"], "bytes": event["bytes"]}
        )

    def _ask(self, event: events.Ask) -> None:
        self._asks[event["id"]] = {
            "id": event["id"],
            "what": event["what"],
            "rule": event["rule"],
            "kind": event["asks"],
            "by": [event["by"]] if event["by"] else [],
            "asked_at": event["time"],
            "decision": None,
            "decided_by": None,
            "answer": None,
            "decided_at": None,
        }

    def _decide(self, event: events.Decision) -> None:
        ask = self._asks[event["id"]]
        ask["decision"], ask["decided_by"] = event["decision"], event["decided_by"]
        ask["answer"], ask["decided_at"] = event["answer"], event["time"]

    def _grant(self, event: events.Grant) -> None:
        self._grants.append(
            {
                "time": event["time"],
                "action": event["action"],
                "path": event["path"],
                "rule": event["rule"],
                "granted_by": event["granted_by"],
            }
        )

    @property
    def has_ended(self) -> bool:
        return self._ended_at is not None

    def _state(self, *, is_supervised: bool) -> model.State:
        if self.has_ended:
            return "exited"
        if is_supervised:
            return "kept" if self._outcome else "running"
        return "abandoned"

    def _changes(self) -> list[model.ChangeEntry]:
        changes = self._changed if self.has_ended else [*map(_change_entry, net_changes(self._touched))]
        for change in changes:
            if kind := self._flags.of_change(change):
                change["flagged"] = kind
        return changes

    def receipt(self, seal: str | None, *, is_supervised: bool, is_whole: bool) -> model.Receipt:
        state = self._state(is_supervised=is_supervised)
        if state == "abandoned":
            self.add_gap("abandoned", "the record stops before the session's end")
        lost = self._lost if is_whole and state != "abandoned" else None
        header, outcome, changed = self._header, self._outcome, self._changes()
        attached = header.get("attached")
        ran = sorted(self._ran.values(), key=lambda run: run["id"])
        tests, connected = runs_of_tests(ran), self._connections.connected() + self._gateways.connected()
        if unlisted := self._reads.unlisted:
            text = f"{counted(unlisted, 'read')} did not fit on the receipt; `fumehood replay` has all"
            self.add_gap("reads-unlisted", text)
        return {
            "format": header["format"],
            "session": header["session"],
            "name": header["name"],
            "profile": header["profile"],
            "labels": header["labels"],
            "command": header["command"],
            "user": header["user"],
            "host": header["host"],
            "kernel": header["kernel"],
            "version": header["version"],
            "backend": header["backend"],
            "started_at": header["started_at"],
            "roots": header["roots"],
            "policy": header["policy"],
            "ended_at": self._ended_at,
            "state": state,
            "attached": attached and {"cgroup": attached["cgroup"], "container": attached["container"]},
            "ended_by": outcome["ended_by"] if outcome else None,
            "exit_code": outcome["exit_code"] if outcome else None,
            "complete": lost == 0,
            "settled": self.has_ended,
            "lost_events": lost,
            "gaps": [{"code": code, "text": text} for code, text in self._gaps],
            "seal": seal,
            "ran": ran,
            "tests": tests,
            "test_runs": test_entries([self._ran[test] for test in tests], self._stale, changed),
            "changed": changed,
            "changed_in_containers": list(self._layers.listed()),
            "reads_recorded": self._level,
            "read": None if self._level == "none" else self._reads.listed(connected),
            "denied": self._denied.listed(),
            "connected": connected,
            "lookups": self._connections.lookups.listed(),
            "listening": self._connections.listening(is_live=state in ("running", "kept")),
            "usage": self._resources.usage,
            "limits_hit": self._resources.limits.listed(),
            "overlaps": list(self._resources.overlaps.values()),
            "leftovers": list(self._leftovers.values()),
            "discarded": self._discarded,
            "asks": list(self._asks.values()),
            "grants": self._grants,
            "fetches": self._gateways.fetches.listed(),
            "docker": self._gateways.calls.listed(),
            "containers": self._gateways.containers.listed(),
            "tool_calls": self._tool_calls.listed(changed),
            "snapshot": _snapshot_facts(snapshot) if (snapshot := header.get("snapshot")) else None,
            "dropped_env": sorted(self._dropped_env),
            "unknown_events": dict(self._unknown),
        }


def fold_some(header: events.Header, some: Iterable[events.Event]) -> model.Receipt:
    """Of a part of a live log, such as one command's events."""
    fold = _Fold(header, [], is_settled=False)
    for event in some:
        with suppress(KeyError, ValueError):
            fold.add(event)
    return fold.receipt(None, is_supervised=True, is_whole=True)


def fold_receipt(
    log: LogReader, *, is_supervised: bool = False, transitions: list[Transition] | None = None
) -> model.Receipt:
    """Ask after the supervisor before opening the log, or a session that ends between looks abandoned.

    What a snapshot knows of each changed path is added to `transitions`.
    """
    fold = _Fold(log.header, [] if transitions is None else transitions, is_settled=log.has_ended)
    # The "change" events of a settled log supersede its file events, but do not tell when a test went stale.
    is_superseded = log.has_ended and not knows_reads_of_roots(log.header)
    skipped = (*(FILE_KINDS if is_superseded else ()), *(["content"] if transitions is None else ()))
    # An abridged log has only some of its plain reads, and no test run that needs them.
    skipped += (*FILE_KINDS, "read") if log.is_abridged else ()
    seal, missing, seals = None, 0, 0
    for line, event in log.events(skip=skipped):
        if isinstance(event, UnknownEvent):
            fold.count_unknown(event.kind)
        elif event["kind"] == "seal":
            seal, seals = event["hash"], seals + 1
            if not log.is_abridged:
                missing = max(missing, event["through"] + 1 + seals - line)
        else:
            try:
                fold.add(event)
            except (KeyError, ValueError):
                log.damaged_lines.append(line)
    if missing:
        fold.add_gap("damaged", "lines are missing: see `fumehood verify RECORD`")
    if log.damaged_lines:
        lines = counted(len(log.damaged_lines), "line")
        fold.add_gap("damaged", f"{lines} could not be read, from line {log.damaged_lines[0]}")
    # A live log's last line may simply be on its way.
    is_cut = log.is_cut and not is_supervised
    if is_cut:
        fold.add_gap("cut", "the log is cut off in the middle of a line")
    is_whole = not (log.damaged_lines or missing or is_cut)
    is_finished = fold.has_ended and not (is_supervised or is_cut)
    if doubt := log.chain_gap(is_finished=is_finished):
        fold.add_gap(*doubt)
        is_whole = is_whole and doubt.code != ALTERED
    return fold.receipt(None if doubt else seal, is_supervised=is_supervised, is_whole=is_whole)
