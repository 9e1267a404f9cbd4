"""The timeline for people: when, who, what, and by which rule. One event is one line."""

import json
import shlex
from collections.abc import Iterator
from typing import assert_never

from fumehood.base.text import counted, named, printable
from fumehood.observer.events import Change, Deny, Event, Exec, Leftover, Link, Outcome, Rename
from fumehood.observer.log.validation import UnknownEvent
from fumehood.observer.receipt.gaps import STANDING
from fumehood.observer.receipt.resources import effect_of, usage_entry, usage_words
from fumehood.observer.replay.events import Actors, ReplayEvent

_UNKNOWN_WIDTH = 400
_ACTORS_SHOWN = 3
_ENDINGS = {"timeout": "timed out", "stop": "was stopped", "signal": "was killed"}


def _times(count: int) -> str:
    return f" x{count:,}" if count > 1 else ""


def _move(event: Rename | Link) -> str:
    arrow = "<->" if event.get("exchange") else "->"
    replacing = " (replacing it)" if event.get("replaced") else ""
    return f"{event['old_path']} {arrow} {event['path']}{replacing}  [{event['rule']}]"


def _deny(event: Deny) -> str:
    audited = "" if event["enforced"] else " (audit: let through)"
    return f"{event['denied']} {event['target']}{_times(event['count'])}{audited}  [{event['rule']}]"


def _leftover(event: Leftover) -> str:
    ports = "".join(f", port {port}" for port in event["ports"])
    fate = "ended" if event["killed"] else "left running"
    return f"{shlex.join(event['argv'])}  (pid {event['pid']}{ports}, {fate})"


def _outcome(event: Outcome) -> str:
    code = event["exit_code"]
    status = "an unknown status" if code is None else f"status {code}"
    return f"{_ENDINGS.get(event['ended_by'] or '', 'exited')} with {status}"


def unknown_fields(event: UnknownEvent) -> str:
    return json.dumps({name: value for name, value in event.items() if name not in ("kind", "time", "seq")})


def actor_of(event: Event | UnknownEvent) -> int | None:
    actor = event.get("by") or event.get("id")
    return actor if type(actor) is int else None


class TimelineText:
    def __init__(self, replay: Actors) -> None:
        self._replay = replay
        self._day = replay.header["started_at"][:10]

    def detail(self, event: Event) -> str:
        match event["kind"]:
            case "open" | "write" | "map":
                former = " (a name that it no longer has)" if event.get("unlinked") else ""
                return f"{event['path']}{former}  [{event['rule']}]"
            case "create" | "delete":
                unusual = "" if event["type"] in ("file", "") else f" ({event['type']})"
                return f"{event['path']}{unusual}  [{event['rule']}]"
            case "layer":
                place = f"volume {event['volume']}" if "volume" in event else event.get("container", "")[:12]
                moved = f"{event['old_path']} -> " if "old_path" in event else ""
                return f"{event['act']} {moved}{event['path']}  [in {place}]"
            case "read":
                return event["path"]
            case "secret_read":
                renamed = f" got the name {event['new_name']}" if "new_name" in event else ""
                return f"{event['path']}{renamed} ({'as expected' if event['expected'] else 'unexpected'})"
            case "exec":
                return self._exec(event)
            case "exit":
                return f"status {event['exit_code']}"
            case "attr":
                return f"{event['path']} ({event.get('what') or '?'})  [{event['rule']}]"
            case "rename" | "link":
                return _move(event)
            case "change":
                return self._change(event)
            case "content":
                return f"{event['path']} compared with the snapshot"
            case "deny":
                return _deny(event)
            case "connect":
                name = f"{event['host']} at " if "host" in event else ""
                return f"{name}{event['target']} ({event['protocol']}){_times(event['count'])}"
            case "lookup":
                told = named(event["addresses"]) or "no address"
                return f"{event['name']}: {told} (from {event['server']})"
            case "publish":
                return f"port {event['port']} is at {event['published'] or 'no address any more'}"
            case "connect_result":
                return f"{event['target']} {event['outcome']}{_times(event['count'])}"
            case "listen":
                return f"{event['address']} port {event['port']}/{event['protocol']}"
            case "leftover":
                return _leftover(event)
            case "discarded":
                return f"{event['path']}  ({counted(event['files'], 'file')}, {event['bytes']:,} bytes)"
            case "ask":
                return f"{event['id']}: {event['what']}"
            case "decision":
                return f"{event['id']}: {event['decision']} by {event['decided_by']}"
            case "grant":
                return f"{event['action']} {event['path']} by {event['granted_by']}"
            case "mark":
                return f"the agent says: {event['phase']} of {event['tool']} {event['summary']}"
            case "call":
                return f"{event['call']} {event.get('about') or ''}".rstrip()
            case "fetch":
                sizes = f"{event['sent']:,} bytes sent, {event['received']:,} received"
                return f"{event['host']}:{event['port']} {event['outcome']}, {sizes}"
            case "docker":
                return f"{event['what']} ({event['outcome']})"
            case "container":
                return f"{event['state']} {event['id'][:12]} {event.get('name') or ''}".rstrip()
            case "env":
                return f"dropped {', '.join(event['dropped']) or 'nothing'}"
            case "gap":
                return f"{event['code']}: {event['text']}"
            case "usage":
                return f"{usage_words(usage_entry(event))} so far"
            case "limit":
                killed = "; the tool stayed at the limit, and was killed" * event.get("killed", False)
                return f"{event['limit']}: {effect_of(event['limit'], event['count'])}{killed}"
            case "overlap":
                return f"{event['path']} was also changed by session {event['session']}"
            case "lost":
                return f"{counted(event['total'], 'event')} so far"
            case "end" if "attached" in self._replay.header:
                return "the cgroup has gone" if event["ended_by"] == "exit" else "detached"
            case "command_end" | "end":
                return _outcome(event)
            case _:
                assert_never(event)

    def heading(self) -> Iterator[str]:
        header = self._replay.header
        name = f" ({header['name']})" if header["name"] else ""
        yield f"session {header['session']}{name}: {shlex.join(header['command'])}"
        yield f"as {header['user']} on {header['host']}, from {header['started_at']} [{header['backend']}]"
        yield f"in {self._replay.cwd}; roots: {', '.join(header['roots']) or 'none'}"
        level = header.get("reads", "none")
        yield "reads were not recorded" if level == "none" else f"reads recorded: {level}"
        # Whether the others bear on the session is known only at its end, and the receipt tells.
        if codes := [gap["code"] for gap in header["gaps"] if gap["code"] not in STANDING]:
            yield f"gaps: {', '.join(codes)} (see `fumehood show {header['session']} --json`)"

    def _exec(self, event: Exec) -> str:
        cut = " [cut]" if event.get("argv_cut") else ""
        parent = f", from {self._replay.actor(event['parent'])}" if event["parent"] else ""
        folder = "" if event["cwd"] == self._replay.cwd else f", in {event['cwd']}"
        container = f", container {event['container'][:12]}" if "container" in event else ""
        found = ", found running" * event.get("found", False)
        facts = f"{event['exe']}, pid {event['pid']}{parent}{folder}{container}{found}"
        return f"{shlex.join(event['argv'])}{cut}  ({facts})"

    def _change(self, event: Change) -> str:
        moved = f"{event['old_path']} -> " if event.get("old_path") else ""
        actors = ", ".join(map(self._replay.actor, event["by"][:_ACTORS_SHOWN]))
        by = f" by {actors}{', ...' if event['by'][_ACTORS_SHOWN:] else ''}" if actors else ""
        replacing = " (replacing it)" if event.get("replaced") else ""
        return f"{event['change']} {moved}{event['path']}{replacing}{by}  [{event['rule']}]"

    def line(self, event: ReplayEvent, verdict: str = "") -> str:
        """With its line end, and after a line with the date if that has changed."""
        if isinstance(event, UnknownEvent):
            kind, detail = event.kind, unknown_fields(event)
            if len(detail) > _UNKNOWN_WIDTH:
                detail = detail[: _UNKNOWN_WIDTH - 3] + "..."
        elif event["kind"] == "header":
            return ""
        else:
            kind, detail = event["kind"], self.detail(event)
            if event["kind"] == "deny":
                kind = "DENIED" if event["enforced"] else "audit"
            elif event["kind"] == "secret_read":
                kind = "secret" if event["expected"] else "SECRET"
            elif kind == "connect_result":
                kind = "result"
            elif kind == "lost":
                kind = "LOST"
        time, who = event.get("time"), self._replay.actor(actor_of(event))
        date = ""
        if type(time) is not str:
            time = ""
        elif time[:10] != self._day:
            self._day = time[:10]
            date = f"{printable(self._day)}\n"
        return f"{date}{printable(f'{time[11:23]:12}  {who:16} {kind:8} {detail}{verdict}')}\n"
