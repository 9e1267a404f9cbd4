"""Tells journald or syslog what needs a look, and of each end and deletion, so that it leaves the host."""

import json
import os
import socket
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.text import command_line, printable
from fumehood.observer.log.reader import LogReader, ending_of
from fumehood.observer.log.shapes import FILE_KINDS
from fumehood.state.folder import StateFolder, Summary

JOURNAL_SOCKET, SYSLOG_SOCKET = "/run/systemd/journal/socket", "/dev/log"
MAX_DENIALS = 50
# A stalled log daemon must not hold up a session's end.
_PATIENCE_SECONDS = 1.0
_VALUE_WIDTH = 500
_DAEMON_FACILITY, _WARNING, _NOTICE, _INFO = 3, 4, 5, 6
_UNREAD = (*FILE_KINDS, "read", "secret_read", "exec", "exit", "change", "connect")

_NOTICES = {
    "live_denial": ("kind", "target", "rule", "enforced"),
    "flagged_change": ("path", "flagged"),
    "unexpected_read": ("path", "named_as"),
}
_MOST_WAITING = 1000


class Line(NamedTuple):
    priority: int
    message: str
    fields: dict[str, str | int | None]


def _text(value: object) -> str:
    return printable(value)[:_VALUE_WIDTH] if isinstance(value, str) else json.dumps(value)


def _folded_denials(path: str) -> Counter[tuple[str, str, str, bool]]:
    denials: Counter[tuple[str, str, str, bool]] = Counter()
    with open(path, "rb") as file:
        for event in LogReader(file, path).known_events(skip=_UNREAD):
            if event["kind"] == "deny":
                denials[event["denied"], event["target"], event["rule"], event["enforced"]] += event["count"]
    return denials


def _naming(summary: Summary) -> dict[str, str | int | None]:
    return {
        "session": summary.session,
        "name": summary.name,
        "profile": summary.profile,
        "user": summary.user,
    }


def lines_of(state: StateFolder, summary: Summary) -> Iterator[Line]:
    """The end comes first: if the daemon stalls, the seal has the best chance."""
    log = state.log(summary.session)
    end, last = ending_of(log)
    seal = last["hash"] if last else None
    lost = end["lost_events"] if end else None
    common = _naming(summary)
    denials = _folded_denials(log) if summary.denials else Counter()
    facts: dict[str, str | int | None] = {
        "state": summary.state,
        "backend": summary.backend,
        "exit_code": summary.exit_code,
        "execs": summary.execs,
        "changes": summary.changes,
        "denials": summary.denials,
        "ended_by": end["ended_by"] if end else None,
        "lost_events": lost,
        "complete": lost == 0,
        "seal": seal,
        "signature": last.get("signature") if last else None,
        "denials_unlisted": max(0, len(denials) - MAX_DENIALS),
        "command": command_line(summary.command),
    }
    message = f"session {summary.session} {summary.state}, seal {seal}"
    yield Line(_INFO if facts["complete"] else _WARNING, message, {"event": "session_end", **common, **facts})
    # A flood of one kind must not push out the only denial of another.
    ranks: Counter[tuple[str, str]] = Counter()
    ranked = []
    for denial in denials:
        ranks[denial[0], denial[2]] += 1
        ranked.append((ranks[denial[0], denial[2]], denial))
    for _, denial in sorted(ranked, key=lambda pair: pair[0])[:MAX_DENIALS]:
        kind, target, rule, enforced = denial
        fields: dict[str, str | int] = {
            "kind": kind,
            "target": target,
            "rule": rule,
            "enforced": enforced,
            "count": denials[denial],
        }
        message = f"session {summary.session} {'denied' if enforced else 'audited'}: {kind} {target}"
        yield Line(_WARNING, message, {"event": "denial", **common, **fields})


def line_of_deletion(session: str, summary: Summary | None, facts: dict[str, str | int | None]) -> Line:
    names = ("name", "profile", "user", "state", "started_at", "ended_at")
    known = {name: getattr(summary, name, None) for name in names}
    message = f"record {session} deleted by {facts['deleted_by']} ({facts['reason']}), seal {facts['seal']}"
    return Line(_NOTICE, message, {"event": "record_deleted", "session": session, **known, **facts})


def _for_journald(line: Line) -> bytes:
    own = {f"FUMEHOOD_{name.upper()}": value for name, value in line.fields.items() if value is not None}
    standard = {"MESSAGE": line.message, "PRIORITY": line.priority, "SYSLOG_IDENTIFIER": "fumehood"}
    fields = standard | {"SYSLOG_FACILITY": _DAEMON_FACILITY} | own
    return "".join(f"{name}={_text(value)}\n" for name, value in fields.items()).encode()


def _for_syslog(line: Line) -> bytes:
    fields = {name: _text(value) if isinstance(value, str) else value for name, value in line.fields.items()}
    return f"<{_DAEMON_FACILITY * 8 + line.priority}>fumehood: {json.dumps(fields)}".encode()


def has_daemon() -> bool:
    return os.path.exists(JOURNAL_SOCKET) or os.path.exists(SYSLOG_SOCKET)


def send(
    lines: Iterable[Line],
    journal: str = JOURNAL_SOCKET,
    syslog: str = SYSLOG_SOCKET,
    patience: float = _PATIENCE_SECONDS,
) -> None:
    """On a host with neither daemon, `lines` is never read."""
    routes = (
        (journal, socket.SOCK_DGRAM, _for_journald, b""),
        (syslog, socket.SOCK_DGRAM, _for_syslog, b""),
        (syslog, socket.SOCK_STREAM, _for_syslog, b"\n"),
    )
    for address, kind, encode, ending in routes:
        with socket.socket(socket.AF_UNIX, kind) as daemon:
            daemon.settimeout(patience)
            if daemon.connect_ex(address) == 0:
                for line in lines:
                    daemon.sendall(encode(line) + ending)
                return


def _line_of_notice(summary: Summary, notice: Mapping[str, str | int | None]) -> Line:
    event = str(notice["event"])
    facts = {name: notice[name] for name in (*_NOTICES[event], "by", "program")}
    if event == "live_denial":
        what = f"{'denied' if facts['enforced'] else 'audited'}: {facts['kind']} {facts['target']}"
    else:
        what = f"{event.replace('_', ' ')}: {facts['path']}"
    return Line(_WARNING, f"session {summary.session} {what}", {"event": event, **_naming(summary), **facts})


class LiveLines:
    """They never wait for the daemon. What it does not take is offered again."""

    def __init__(self) -> None:
        self._waiting: deque[Line] = deque(maxlen=_MOST_WAITING)

    def add(self, summary: Summary, notices: Iterable[Mapping[str, str | int | None]]) -> None:
        self._waiting += (_line_of_notice(summary, each) for each in notices)

    def _each_until_sent(self) -> Iterator[Line]:
        while self._waiting:
            yield self._waiting[0]
            self._waiting.popleft()

    def send(self) -> None:
        if self._waiting:
            with suppress(OSError):
                send(self._each_until_sent(), patience=0)

    def left(self) -> list[Line]:
        """At the end, when the denials get lines with their counts anyway."""
        return [line for line in self._waiting if line.fields["event"] != "live_denial"]


def announce_end(state: StateFolder, summary: Summary, late: Iterable[Line] = ()) -> None:
    """No fault here may cost a session its ending."""
    with suppress(OSError, FumehoodError, KeyError, TypeError):
        send(chain(lines_of(state, summary), late))
