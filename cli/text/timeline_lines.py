"""The timeline for people: when, who, what, and by which rule. One event is one line."""

import json
import shlex
from collections.abc import Callable, Iterator

from fumehood.base.text import Json, counted, printable
from fumehood.observer.replay.events import Replay

_UNKNOWN_WIDTH = 400
_ACTORS_SHOWN = 3
_ENDINGS = {"timeout": "timed out", "stop": "was stopped", "signal": "was killed"}


def _times(event: Json) -> str:
    return f" x{event['count']:,}" if event["count"] > 1 else ""


def _file(event: Json) -> str:
    return f"{event['path']}  [{event['rule']}]"


def _entry(event: Json) -> str:
    kind = event.get("type") or "file"
    return _file(event) if kind == "file" else f"{event['path']} ({kind})  [{event['rule']}]"


def _attr(event: Json) -> str:
    return f"{event['path']} ({event.get('what') or '?'})  [{event['rule']}]"


def _move(event: Json) -> str:
    arrow = "<->" if event.get("exchange") else "->"
    replacing = " (replacing it)" if event.get("replaced") else ""
    return f"{event['old_path']} {arrow} {event['path']}{replacing}  [{event['rule']}]"


def _deny(event: Json) -> str:
    audited = "" if event["enforced"] else " (audit: let through)"
    return f"{event['denied']} {event['target']}{_times(event)}{audited}  [{event['rule']}]"


def _leftover(event: Json) -> str:
    ports = "".join(f", port {port}" for port in event["ports"])
    fate = "ended" if event["killed"] else "left running"
    return f"{shlex.join(event['argv'])}  (pid {event['pid']}{ports}, {fate})"


def _outcome(event: Json) -> str:
    code = event.get("exit_code")
    status = "an unknown status" if code is None else f"status {code}"
    return f"{_ENDINGS.get(event.get('ended_by', ''), 'exited')} with {status}"


def _unknown(event: Json) -> str:
    text = json.dumps({name: value for name, value in event.items() if name not in ("kind", "time", "seq")})
    return text if len(text) <= _UNKNOWN_WIDTH else text[: _UNKNOWN_WIDTH - 3] + "..."


class TimelineText:
    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self._day = replay.header["started_at"][:10]
        self._details: dict[str, Callable[[Json], str]] = {
            **dict.fromkeys(("open", "write", "map"), _file),
            **dict.fromkeys(("create", "delete"), _entry),
            **dict.fromkeys(("rename", "link"), _move),
            **dict.fromkeys(("command_end", "end"), _outcome),
            "attr": _attr,
            "exec": self._exec,
            "exit": lambda event: f"status {event['exit_code']}",
            "deny": _deny,
            "connect": lambda event: f"{event['target']} ({event['protocol']}){_times(event)}",
            "listen": lambda event: f"{event['address']} port {event['port']}/{event['protocol']}",
            "leftover": _leftover,
            "ask": lambda event: f"{event['id']}: {event['what']}",
            "decision": lambda event: f"{event['id']}: {event['decision']} by {event['decided_by']}",
            "grant": lambda event: f"{event['action']} {event['path']} by {event['granted_by']}",
            "mark": lambda event: f"the agent says: {event['phase']} of {event['tool']} {event['summary']}",
            "call": lambda event: f"{event['call']} {event.get('about') or ''}".rstrip(),
            "fetch": lambda event: (
                "{host}:{port} {outcome}, {sent:,} bytes sent, {received:,} received".format_map(event)
            ),
            "docker": lambda event: f"{event['what']} ({event['outcome']})",
            "container": lambda event: (
                f"{event['state']} {event['id'][:12]} {event.get('name') or ''}".rstrip()
            ),
            "content": lambda event: f"{event['path']} compared with the snapshot",
            "env": lambda event: f"dropped {', '.join(event['dropped']) or 'nothing'}",
            "gap": lambda event: f"{event['code']}: {event['text']}",
            "lost": lambda event: f"{counted(event['total'], 'event')} so far",
            "change": self._change,
        }

    def heading(self) -> Iterator[str]:
        header = self._replay.header
        name = f" ({header['name']})" if header.get("name") else ""
        yield f"session {header['session']}{name}: {shlex.join(header['command'])}"
        yield f"as {header['user']} on {header['host']}, from {header['started_at']} [{header['backend']}]"
        yield f"in {self._replay.cwd}; roots: {', '.join(header['roots'])}"
        if codes := [gap["code"] for gap in header["gaps"] if isinstance(gap.get("code"), str)]:
            yield f"gaps: {', '.join(codes)} (see `fumehood show`)"

    def _exec(self, event: Json) -> str:
        cut = " [cut]" if event.get("argv_cut") else ""
        parent = f", from {self._replay.actor(event['parent'])}" if event.get("parent") else ""
        folder = "" if event["cwd"] == self._replay.cwd else f", in {event['cwd']}"
        return f"{shlex.join(event['argv'])}{cut}  ({event['exe']}, pid {event['pid']}{parent}{folder})"

    def _change(self, event: Json) -> str:
        moved = f"{event['old_path']} -> " if event.get("old_path") else ""
        actors = ", ".join(map(self._replay.actor, event["by"][:_ACTORS_SHOWN]))
        by = f" by {actors}{', ...' if event['by'][_ACTORS_SHOWN:] else ''}" if actors else ""
        return f"{event['change']} {moved}{event['path']}{by}  [{event['rule']}]"

    def line(self, event: Json, verdict: str = "") -> str:
        """With its line end, and after a line with the date if that has changed."""
        kind, time = event["kind"], event.get("time")
        if kind == "header":
            return ""
        detail = self._details.get(kind, _unknown)(event)
        if kind == "deny":
            kind = "DENIED" if event["enforced"] else "audit"
        elif kind == "lost":
            kind = "LOST"
        actor = event.get("by") or event.get("id")
        who = self._replay.actor(actor) if type(actor) is int else "-"
        date = ""
        if type(time) is not str:
            time = ""
        elif time[:10] != self._day:
            self._day = time[:10]
            date = f"{printable(self._day)}\n"
        return f"{date}{printable(f'{time[11:23]:12}  {who:16} {kind:8} {detail}{verdict}')}\n"
