"""A session's queue of what needs a person. No answer in time is a refusal."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.times import now, timestamp
from fumehood.observer.live.recorder import Recorder
from fumehood.observer.log.capped import NO_ROOM
from fumehood.observer.log.redact import redact
from fumehood.policy.model import ASK_SECONDS, Policy
from fumehood.protocol import envelope
from fumehood.protocol.decisions import Decision
from fumehood.session.monitor_link import MonitorLink

if TYPE_CHECKING:
    from fumehood.observer import events
    from fumehood.protocol.messages import Asker, AskNews, WaitingAsk


MAX_OPEN, MAX_IN_ALL = 16, 1_000
MAX_ANSWER = 4_000
_LIVENESS_SECONDS = 1.0
_LOGGED_WIDTH, _NEWS_WIDTH = 2_000, 200


class Ask(NamedTuple):
    kind: str  # "command", "docker", "host" or "question"
    what: str  # exact, for the person; only `logged` reaches the disk
    logged: str
    rule: str | None
    process: Asker
    on_decision: Callable[[Decision], None]
    is_wanted: Callable[[], bool] = lambda: True


class _Waiting(NamedTuple):
    ask: Ask
    asked_at: str
    deadline: float


class Asks:
    def __init__(
        self, session: str, policy: Policy, recorder: Recorder, notifier: MonitorLink | None
    ) -> None:
        self._session, self._recorder, self._notifier = session, recorder, notifier
        self._seconds = policy.ask_timeout or ASK_SECONDS
        self._is_unattended = policy.unattended
        self._waiting: dict[str, _Waiting] = {}
        self._count = 0
        self._is_closed = False
        self._subscribers: list[socket.socket] = []

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, ask: Ask) -> None:
        """Past the limits it is refused at once, so that no agent can wear a person down."""
        if self._is_closed or len(self._waiting) >= MAX_OPEN or self._count >= MAX_IN_ALL:
            ask.on_decision(
                Decision("refused", "the session's end" if self._is_closed else "the limit on asks")
            )
            return
        self._count += 1
        name, what = os.urandom(4).hex(), ask.logged[:_LOGGED_WIDTH]
        self._recorder.drain()
        logged: events.Ask = {
            "kind": "ask",
            "time": now(),
            "id": name,
            "asks": ask.kind,
            "what": what,
            "rule": ask.rule,
            "by": ask.process["id"] or 0,
        }
        if not self._recorder.note(logged):
            ask.on_decision(Decision("refused", "a full log"))
            return
        self._waiting[name] = _Waiting(ask, now(), time.monotonic() + self._seconds)
        if self._is_unattended:
            self._close(name, Decision("refused", "--unattended"))
        self._tell_subscribers()
        if self._notifier:
            facts = {"id": name, "session": self._session, "kind": ask.kind, "what": what}
            self._notifier.ask({"kind": "notify", "facts": facts})

    def subscribe(self, descriptor: int) -> None:
        self._subscribers.append(socket.socket(fileno=descriptor))
        self._tell_subscribers()

    def _tell_subscribers(self) -> None:
        """One that is stopped, and so reads nothing, misses some news."""
        waiting = [(name, each.ask.logged[:_NEWS_WIDTH]) for name, each in self._waiting.items()]
        news: AskNews = {"kind": "news", "waiting": waiting}
        for subscriber in list(self._subscribers):
            try:
                subscriber.send(envelope.encode(news), socket.MSG_DONTWAIT)
            except BlockingIOError:
                continue
            except OSError:
                self._subscribers.remove(subscriber)
                subscriber.close()

    def listing(self, policy: Policy) -> list[WaitingAsk]:
        offset = time.time() - time.monotonic()
        return [
            {
                "id": name,
                "session": self._session,
                "kind": ask.kind,
                "what": ask.what,
                "rule": ask.rule,
                "process": ask.process,
                "asked_at": asked_at,
                "expires_at": timestamp(int((deadline + offset) * 1e9)),
                "policy": policy.to_json(),
            }
            for name, (ask, asked_at, deadline) in self._waiting.items()
        ]

    def _find(self, name: str) -> Ask:
        self.keep_time()
        if name not in self._waiting:
            raise FumehoodError(f"ask {name} is no longer waiting", "See `fumehood asks list`.")
        return self._waiting[name].ask

    def host_of(self, name: str) -> str:
        if (ask := self._find(name)).kind != "host":
            raise FumehoodError(f"ask {name} is not for a host", "Approve it without --for-session.")
        return ask.what

    def approve_hosts(self, is_listed: Callable[[str], bool], by: str) -> None:
        """After a grant, which has answered them."""
        for name, (ask, _, _) in list(self._waiting.items()):
            if ask.kind == "host" and is_listed(ask.what):
                self._close(name, Decision("approved", by, "for the session"))

    def decide(self, name: str, decision: Decision) -> None:
        if self._find(name).kind != "question" and decision.decision == "answered":
            raise FumehoodError(f"ask {name} is no question", "Approve it, or refuse it with your reason.")
        if len(decision.answer or "") > MAX_ANSWER:
            raise FumehoodError(f"the answer has more than {MAX_ANSWER:,} characters", "Shorten it.")
        # What the log cannot show must not happen.
        if not self._close(name, decision, must_be_logged=decision.is_approval):
            raise FumehoodError("the approval cannot be recorded", NO_ROOM)

    def _close(self, name: str, decision: Decision, *, must_be_logged: bool = False) -> bool:
        answer = decision.answer and redact([decision.answer])[0]
        logged: events.Decision = {
            "kind": "decision",
            "time": now(),
            "id": name,
            "decision": decision.decision,
            "decided_by": decision.decided_by,
            "answer": answer,
        }
        if not self._recorder.note(logged) and must_be_logged:
            return False
        self._waiting.pop(name).ask.on_decision(decision)
        self._tell_subscribers()
        return True

    def wake_at(self) -> float | None:
        deadlines = [each.deadline for each in self._waiting.values()]
        return min(*deadlines, time.monotonic() + _LIVENESS_SECONDS) if deadlines else None

    def keep_time(self) -> None:
        for name, (ask, _, deadline) in list(self._waiting.items()):
            if not ask.is_wanted():
                self._close(name, Decision("withdrawn", "its process"))
            elif time.monotonic() >= deadline:
                self._close(name, Decision("refused", "timeout"))

    def close(self) -> None:
        """They stay open on the receipt, and nothing that waited goes ahead."""
        self._is_closed = True
        while self._waiting:
            self._waiting.popitem()[1].ask.on_decision(Decision("refused", "the session's end"))
