"""The supervisor's side of a session's gateways: their listeners, their process, and what it asks for."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.base.times import now
from fumehood.base.waiting import wait_until
from fumehood.enforce.backend import SandboxContext
from fumehood.enforce.tables.address_table import compile_addresses
from fumehood.gateways.variables import gateway_variables, without_proxy_for_loopback
from fumehood.linux.identity import become_powerless
from fumehood.observer.live.denials import Denial
from fumehood.observer.live.recorder import Recorder
from fumehood.observer.log.redact import redact
from fumehood.observer.log.validation import UnknownEvent, as_event
from fumehood.policy.model import Scratch
from fumehood.probes.registration import ProbeRegistration
from fumehood.protocol import envelope
from fumehood.protocol.decisions import Decision
from fumehood.service.cgroup import SessionCgroup
from fumehood.service.scratch import listen_at
from fumehood.session import processes
from fumehood.session.approvals.asks import Ask, Asks
from fumehood.session.workers import WorkerProcesses

if TYPE_CHECKING:
    from fumehood.gateways.link import Gateway
    from fumehood.protocol.messages import Asker, AskPerson, FromGateway, ToGateway

_MAX_MESSAGE, _MOST_AT_ONCE, _TEXT_WIDTH = 96 << 10, 64, 500
_READY = envelope.encode({"kind": "ready"})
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


class GatewayListeners:
    """One process serves them all. They exist before the session does, so an early caller waits."""

    def __init__(self, sandbox: SandboxContext, scratch: Scratch) -> None:
        self._sandbox, policy = sandbox, sandbox.rules.policy
        self._proxy = _on_loopback() if policy.limits_network else None
        self._keys = {credential: _on_loopback() for credential in policy.credentials}
        self._docker = listen_at(scratch.docker_socket, sandbox.owner) if policy.docker_socket else None
        key_ports = {credential: listener.getsockname()[1] for credential, listener in self._keys.items()}
        proxy_port = self._proxy.getsockname()[1] if self._proxy else None
        self._ports = [*key_ports.values(), *filter(None, [proxy_port])]
        self._variables = gateway_variables(policy, scratch, proxy_port, key_ports)
        if key_ports and not proxy_port:
            self._variables |= without_proxy_for_loopback(sandbox.environment)

    def start(
        self, session: str, cgroup: SessionCgroup, registration: ProbeRegistration, workers: WorkerProcesses
    ) -> GatewayProcess:
        if table := compile_addresses(self._sandbox.rules.policy, self._ports):
            registration.set_addresses(table)
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        handed = [each for each in (theirs, self._proxy, self._docker, *self._keys.values()) if each]
        main = partial(self._serve, theirs, session, os.stat(cgroup.agent).st_ino)
        # It outlives a dead supervisor for as long as it takes to remove the session's containers.
        workers.fork([each.fileno() for each in handed], main, dies_with_us=False)
        for each in handed:
            each.close()
        if ours.recv(_MAX_MESSAGE) != _READY:
            raise FumehoodError(
                "the session's gateway did not start", "Reinstall Fumehood with its dependencies."
            )
        ours.setblocking(False)
        return GatewayProcess(ours, self._variables)

    def _serve(self, supervisor: socket.socket, session: str, cgroup_id: int) -> None:
        """The gateway process's whole life. It imports only the gateways that this session has."""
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
        config = link.GatewayConfig(
            session, cgroup_id, sandbox.rules.policy, sandbox.environment, sandbox.owner.uid
        )
        become_powerless(sandbox.owner)
        supervisor.send(_READY)
        link.run(gateways, supervisor, config)


class GatewayProcess(NamedTuple):
    link: socket.socket
    variables: dict[str, str | None]  # lead the session's programs to it

    def serve_with(self, recorder: Recorder, asks: Asks) -> Gateways:
        return Gateways(self, recorder, asks)


class Gateways:
    """Logs and asks on the gateway process's behalf."""

    def __init__(self, process: GatewayProcess, recorder: Recorder, asks: Asks) -> None:
        self.variables, self._recorder, self._asks = process.variables, recorder, asks
        self._link: socket.socket | None = process.link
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
        actor = (
            recorder.registration.exec_id(pid) if pid else recorder.translator.actor_of_socket(cookie)
        ) or 0
        if message["kind"] == "ask":
            self._ask(message, processes.asker(pid or 0, actor or None))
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
