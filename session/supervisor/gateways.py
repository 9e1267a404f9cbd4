"""The supervisor's side of a session's gateways: their listeners, their process, and what it asks for."""

import json
import os
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.base.text import Json
from fumehood.base.times import now
from fumehood.base.waiting import wait_until
from fumehood.enforce.backend import SandboxContext
from fumehood.enforce.tables.address_table import compile_addresses
from fumehood.gateways.variables import gateway_variables, without_proxy_for_loopback
from fumehood.linux.identity import become_powerless
from fumehood.observer.live.denials import Denial
from fumehood.observer.log.redact import redact
from fumehood.observer.log.validation import UnknownEvent, as_event
from fumehood.policy.model import Scratch
from fumehood.protocol.messages import Decision
from fumehood.service.scratch import listen_at
from fumehood.session import processes
from fumehood.session.approvals.asks import Ask

if TYPE_CHECKING:
    from fumehood.gateways.link import Gateway
    from fumehood.session.supervisor.start import Session

_MAX_MESSAGE, _MOST_AT_ONCE, _TEXT_WIDTH = 96 << 10, 64, 500
_CLEARING_SECONDS = 30
_TURN_SECONDS = 0.02  # redacting a long text takes milliseconds, and the supervisor has other work


def _on_loopback() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0), backlog=128)


def _for_the_log(value: object) -> object:
    if not isinstance(value, str):
        return value
    return " ".join(redact(value[: 4 * _TEXT_WIDTH].split(" "), is_cut=len(value) > 4 * _TEXT_WIDTH))[
        :_TEXT_WIDTH
    ]


class Gateways:
    """One process serves them all. Its listeners exist before the session does, so an early caller waits."""

    def __init__(self, sandbox: SandboxContext, scratch: Scratch) -> None:
        self._sandbox, policy = sandbox, sandbox.rules.policy
        self._proxy = _on_loopback() if policy.limits_network else None
        self._keys = {credential: _on_loopback() for credential in policy.credentials}
        self._docker = listen_at(scratch.docker_socket, sandbox.owner) if policy.docker_socket else None
        key_ports = {credential: listener.getsockname()[1] for credential, listener in self._keys.items()}
        proxy_port = self._proxy.getsockname()[1] if self._proxy else None
        self._ports = [*key_ports.values(), *filter(None, [proxy_port])]
        self.variables = gateway_variables(policy, scratch, proxy_port, key_ports)
        if key_ports and not proxy_port:
            self.variables |= without_proxy_for_loopback(sandbox.environment)
        self._link: socket.socket | None = None
        self._wanted: set[int] = set()  # the tickets of open asks
        self._is_ending = False

    def start(self, session: "Session") -> None:
        self._session = session
        if table := compile_addresses(self._sandbox.rules.policy, self._ports):
            session.registration.set_addresses(table)
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        listeners = [each for each in (self._proxy, self._docker, *self._keys.values()) if each]
        kept = [each.fileno() for each in (theirs, *listeners)]
        # It outlives a dead supervisor for as long as it takes to remove the session's containers.
        session.workers.fork(kept, partial(self._run, theirs), dies_with_us=False)
        for each in (theirs, *listeners):
            each.close()
        if ours.recv(_MAX_MESSAGE) != b"ready":
            raise FumehoodError(
                "the session's gateway did not start", "Reinstall Fumehood with its dependencies."
            )
        ours.setblocking(False)
        self._link = ours

    def _run(self, supervisor: socket.socket) -> None:
        from fumehood.gateways import link

        sandbox, gateways = self._sandbox, list["Gateway"]()
        if self._proxy:
            from fumehood.gateways.web import proxy

            gateways.append(partial(proxy.serve, self._proxy))
        if self._keys:
            from fumehood.gateways.web import keys

            gateways += (
                partial(keys.serve, listener, credential) for credential, listener in self._keys.items()
            )
        if self._docker:
            from fumehood.gateways.docker import server

            gateways.append(partial(server.serve, self._docker))
        cgroup_id = os.stat(self._session.cgroup.agent).st_ino
        config = link.GatewayConfig(
            self._session.id, cgroup_id, sandbox.rules.policy, sandbox.environment, sandbox.owner.uid
        )
        become_powerless(sandbox.owner)
        supervisor.send(b"ready")
        link.run(gateways, supervisor, config)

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
                self._handle(json.loads(data))
            if time.monotonic() > deadline:
                return

    def _lose_link(self) -> None:
        if self._link:
            self._link.close()
            self._link = None
            if not self._is_ending:
                text = "the gateway died, so what it served is refused, and containers may be left"
                self._session.recorder.note_gaps([Gap("gateway-died", text)])

    def _reply(self, **fields: object) -> None:
        if self._link:
            self._link.settimeout(1)
            with suppress(OSError):
                self._link.send(json.dumps(fields).encode())
            self._link.setblocking(False)

    def _handle(self, message: Json) -> None:
        session, ticket = self._session, message["ticket"]
        if message["call"] == "withdraw":
            self._wanted.discard(ticket)
            return
        session.recorder.drain()
        pid, cookie = message["peer"]
        actor = (
            session.registration.exec_id(pid) if pid else session.translator.actor_of_socket(cookie)
        ) or 0
        if message["call"] == "ask":
            self._ask(ticket, message, processes.asker(pid or 0, actor or None))
        elif message["call"] == "deny":
            kind, target, rule, hint, enforced = message["denial"]
            session.recorder.note_denial(actor, Denial(kind, str(_for_the_log(target)), rule, hint, enforced))
            self._reply(ticket=ticket)
        else:
            fields = {name: _for_the_log(value) for name, value in message["fields"].items()}
            is_logged = self._log({"kind": message["kind"], "time": now(), "by": actor, **fields})
            self._reply(ticket=ticket, is_logged=is_logged)

    def _log(self, fields: Mapping[str, object]) -> bool:
        event = as_event(fields)
        if event is None or isinstance(event, UnknownEvent):
            return False
        match event["kind"]:
            case "docker" | "container" | "fetch":
                return self._session.recorder.note_counted(event)
        return False

    def _ask(self, ticket: int, message: Json, process: Json) -> None:
        def on_decision(decision: Decision) -> None:
            self._wanted.discard(ticket)
            self._reply(ticket=ticket, decision=decision)

        def is_wanted() -> bool:
            return self._link is not None and ticket in self._wanted

        what = message["what"]
        self._wanted.add(ticket)
        self._session.asks.put(
            Ask("docker", what, str(_for_the_log(what)), message["rule"], process, on_decision, is_wanted)
        )

    def close(self) -> None:
        """Once the session's processes have ended, so that none makes a container behind the clearing."""
        self._is_ending = True
        self._reply(is_ending=True)
        if not wait_until(lambda: self._link is None, _CLEARING_SECONDS, self.serve):
            text = "the gateway did not finish clearing up; containers of the session may be left"
            self._session.recorder.note_gaps([Gap("gateway-died", text)])
