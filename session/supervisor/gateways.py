"""The supervisor's side of a session's gateways: the variables that lead there, and what they ask for."""

from __future__ import annotations

import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.base.times import now
from fumehood.base.waiting import wait_until
from fumehood.gateways.variables import gateway_variables, without_proxy_for_loopback
from fumehood.observer.live.denials import Denial
from fumehood.observer.live.recorder import Recorder
from fumehood.observer.log.redact import redact
from fumehood.observer.log.validation import UnknownEvent, as_event
from fumehood.policy.model import Scratch
from fumehood.protocol import envelope
from fumehood.protocol.decisions import Decision
from fumehood.protocol.plan import SessionPlan
from fumehood.session.approvals.asks import Ask, Asks
from fumehood.session.monitor_link import MonitorLink

if TYPE_CHECKING:
    from fumehood.protocol.messages import Asker, AskPerson, FromGateway, ToGateway

_MAX_MESSAGE, _MOST_AT_ONCE, _TEXT_WIDTH = 96 << 10, 64, 500
_READY = envelope.encode({"kind": "ready"})
_CLEARING_SECONDS = 30
_TURN_SECONDS = 0.02  # redacting a long text takes milliseconds, and the supervisor has other work


def _for_the_log(value: object) -> object:
    if not isinstance(value, str):
        return value
    return " ".join(redact(value[: 4 * _TEXT_WIDTH].split(" "), is_cut=len(value) > 4 * _TEXT_WIDTH))[
        :_TEXT_WIDTH
    ]


def variables_for(plan: SessionPlan, proxy_port: int | None, key_ports: list[int]) -> dict[str, str | None]:
    policy = plan.policy
    by_credential = dict(zip(policy.credentials, key_ports, strict=True))
    variables = gateway_variables(policy, Scratch(policy.scratch or ""), proxy_port, by_credential)
    return (
        variables | without_proxy_for_loopback(plan.environment)
        if key_ports and not proxy_port
        else variables
    )


class Gateways:
    """Logs and asks on the gateway process's behalf."""

    def __init__(
        self,
        link: socket.socket,
        variables: dict[str, str | None],
        recorder: Recorder,
        asks: Asks,
        monitor: MonitorLink,
    ) -> None:
        if link.recv(_MAX_MESSAGE) != _READY:
            raise FumehoodError(
                "the session's gateway did not start", "Reinstall Fumehood with its dependencies."
            )
        link.setblocking(False)
        self.variables, self._recorder, self._asks, self._monitor = variables, recorder, asks, monitor
        self._link: socket.socket | None = link
        self._wanted: set[int] = set()  # the tickets of open asks
        self._is_ending = False

    def descriptors(self) -> list[int]:
        return [self._link.fileno()] if self._link else []

    def serve(self) -> None:
        deadline = time.monotonic() + _TURN_SECONDS
        for _ in range(_MOST_AT_ONCE):
            try:
                data = self._link.recv(_MAX_MESSAGE) if self._link else None
            except BlockingIOError:
                return
            except OSError:
                data = b""
            if not data:
                self._lose_link()
                return
            with suppress(ValueError, KeyError, TypeError):
                self._handle(cast("FromGateway", envelope.decode(data)[0]))
            if time.monotonic() > deadline:
                return

    def _lose_link(self) -> None:
        if self._link:
            self._link.close()
            self._link = None
            if not self._is_ending:
                text = "the gateway died, so what it served is refused, and containers may be left"
                self._recorder.note_gaps([Gap("gateway-died", text)])

    def _send(self, message: ToGateway) -> None:
        if self._link:
            self._link.settimeout(1)
            with suppress(OSError):
                self._link.send(envelope.encode(message))
            self._link.setblocking(False)

    def _handle(self, message: FromGateway) -> None:
        recorder, ticket = self._recorder, message["ticket"]
        if message["kind"] == "withdraw":
            self._wanted.discard(ticket)
            return
        recorder.drain()
        pid, cookie = message["peer"]
        actor = (recorder.probes.exec_id(pid) if pid else recorder.translator.actor_of_socket(cookie)) or 0
        if message["kind"] == "ask":
            self._ask(message, self._monitor.asker(pid or 0, actor or None))
        elif message["kind"] == "deny":
            kind, target, rule, hint, enforced = message["denial"]
            recorder.note_denial(actor, Denial(kind, str(_for_the_log(target)), rule, hint, enforced))
            self._send({"kind": "reply", "ticket": ticket})
        else:
            fields = {name: _for_the_log(value) for name, value in message["event"].items()}
            is_logged = self._log({"kind": fields.pop("kind"), "time": now(), "by": actor, **fields})
            self._send({"kind": "reply", "ticket": ticket, "is_logged": is_logged})

    def _log(self, fields: Mapping[str, object]) -> bool:
        event = as_event(fields)
        if event is None or isinstance(event, UnknownEvent):
            return False
        match event["kind"]:
            case "docker" | "container" | "fetch":
                return self._recorder.note_counted(event)
        return False

    def _ask(self, message: AskPerson, process: Asker) -> None:
        ticket, what = message["ticket"], message["what"]

        def on_decision(decision: Decision) -> None:
            self._wanted.discard(ticket)
            self._send({"kind": "reply", "ticket": ticket, "decision": decision})

        def is_wanted() -> bool:
            return self._link is not None and ticket in self._wanted

        self._wanted.add(ticket)
        self._asks.put(
            Ask("docker", what, str(_for_the_log(what)), message["rule"], process, on_decision, is_wanted)
        )

    def close(self) -> None:
        """Once the session's processes have ended, so that none makes a container behind the clearing."""
        self._is_ending = True
        self._send({"kind": "ending"})
        if not wait_until(lambda: self._link is None, _CLEARING_SECONDS, self.serve):
            text = "the gateway did not finish clearing up; containers of the session may be left"
            self._recorder.note_gaps([Gap("gateway-died", text)])
