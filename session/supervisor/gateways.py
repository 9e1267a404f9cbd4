"""The supervisor's side of a session's gateways: the variables that lead there, and what they ask for."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.base.times import now
from fumehood.base.waiting import wait_until
from fumehood.enforce.resolve.host_defaults import CACHING_RESOLVER
from fumehood.gateways.variables import gateway_variables, has_tls_proxy, without_proxy_for_loopback
from fumehood.linux.loopback import LOOPBACK
from fumehood.linux.resolv_conf import resolver_settings
from fumehood.linux.signals import wait_for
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
    from fumehood.protocol.messages import (
        Asker,
        AskPerson,
        ExpectEntry,
        FromGateway,
        LogDenial,
        LogUse,
        ToGateway,
    )
    from fumehood.session.supervisor.followed import Followed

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
    if key_ports and not proxy_port:
        variables |= without_proxy_for_loopback(plan.environment)
    if policy.limits_network and os.path.exists(CACHING_RESOLVER) and "LOCALDOMAIN" not in plan.environment:
        # With this set, glibc asks DNS itself. nscd would give a real address, which is not listed.
        variables["LOCALDOMAIN"] = " ".join(resolver_settings().search)
    return variables


def _must_start_first(plan: SessionPlan) -> bool:
    """It reads certificates that the session might change, or will have containers to remove."""
    return bool(plan.policy.credentials or plan.policy.docker_socket) or has_tls_proxy(plan.environment)


class Gateways:
    """Logs and asks on the gateway process's behalf. The command need not wait for that process to start."""

    def __init__(
        self,
        plan: SessionPlan,
        link: socket.socket,
        pasta: int | None,
        variables: dict[str, str | None],
        recorder: Recorder,
        asks: Asks,
        monitor: MonitorLink,
        followed: Followed | None,
    ) -> None:
        """`pasta` is that program's standard error."""
        self._is_ready = _must_start_first(plan)
        if self._is_ready and link.recv(_MAX_MESSAGE) != _READY:
            raise FumehoodError(
                "the session's gateway did not start", "Reinstall Fumehood with its dependencies."
            )
        link.setblocking(False)
        self.variables, self._recorder, self._asks, self._monitor = variables, recorder, asks, monitor
        self._link: socket.socket | None = link
        self._followed = followed
        self._pasta, self._is_private = pasta, plan.policy.private_net
        self._network = recorder.translator.network
        self._wanted: set[int] = set()  # the tickets of open asks
        self._is_ending = False
        self.published: dict[int, str] = {}  # by the session's port, its address on the host
        for host_port, port in plan.policy.fixed_ports.items():
            address = f"{LOOPBACK[0]}:{host_port}"
            self._log({"kind": "publish", "time": now(), "by": 0, "port": port, "published": address})

    def descriptors(self) -> list[int]:
        return [*([self._link.fileno()] if self._link else ()), *filter(None, [self._pasta])]

    def serve(self) -> None:
        self._watch_pasta()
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

    def _watch_pasta(self) -> None:
        if self._pasta and wait_for([self._pasta], 0) and not os.read(self._pasta, _MAX_MESSAGE):
            os.close(self._pasta)
            self._pasta = None
            text = "pasta died, so the private network has had no way out since"
            self._recorder.note_gaps([Gap("pasta-died", text)])

    def _lose_link(self) -> None:
        if not self._link:
            return
        self._link.close()
        self._link = None
        if not self._is_ending:
            text = "the gateway died, so the hosts, lookups, ports, keys or Docker calls that it served fail"
            if not self._is_ready:
                text = "the gateway did not start, so no listed name or port works; reinstall Fumehood"
            self._recorder.note_gaps([Gap("gateway-died", text)])
            for port in list(self.published):
                self._log({"kind": "publish", "time": now(), "by": 0, "port": port, "published": None})

    def tell_of_listeners(self) -> None:
        """It must not wait for a gateway that is busy or stopped, and tries again at the next event."""
        if self._is_private and self._link and self._network.has_new_listener:
            with suppress(OSError):
                self._link.send(envelope.encode({"kind": "listening"}))
                self._network.has_new_listener = False

    @property
    def has_died(self) -> bool:
        return self._link is None

    def add_host(self, host: str, source: str) -> None:
        self._send({"kind": "host", "host": host, "source": source})

    def _send(self, message: ToGateway) -> None:
        if self._link:
            self._link.settimeout(1)
            with suppress(OSError):
                self._link.send(envelope.encode(message))
            self._link.setblocking(False)

    def _handle(self, message: FromGateway) -> None:
        if message["kind"] == "ready":
            self._is_ready = True
        elif message["kind"] == "gap":
            self._recorder.note_gaps([Gap(message["code"], message["text"])])
        elif message["kind"] == "withdraw":
            self._wanted.discard(message["ticket"])
        elif message["kind"] == "origin":
            self._recorder.drain()
            protocol, address, port = message["source"]
            origin = self._network.take_origin((protocol, address, port))
            self._send({"kind": "reply", "ticket": message["ticket"], "origin": origin})
        elif message["kind"] == "place":
            followed = self._followed
            place = followed.place_containers(is_slice=message["is_slice"]) if followed else None
            self._send({"kind": "reply", "ticket": message["ticket"], "place": place})
        elif message["kind"] == "entered":
            if self._followed:
                self._followed.check_entry(str(message["container"]))
            self._send({"kind": "reply", "ticket": message["ticket"]})
        else:
            self._act_for_a_process(message)

    def _act_for_a_process(self, message: LogUse | LogDenial | AskPerson | ExpectEntry) -> None:
        recorder, ticket = self._recorder, message["ticket"]
        recorder.drain()
        pid, cookie, actor = message["peer"]
        if pid is None:
            pid, actor = self._network.caller(cookie)
        actor = (recorder.probes.exec_id(pid) or 0) if actor is None else actor
        if message["kind"] == "ask":
            self._ask(message, self._monitor.asker(pid, actor or None))
        elif message["kind"] == "entry":
            ending = message["argv"] and list(map(str, message["argv"]))
            recorder.translator.containers.expect(str(message["container"]), actor, ending)
            self._send({"kind": "reply", "ticket": ticket})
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
            case "lookup":
                return not self._network.note_lookup(event) or self._recorder.note_counted(event)
            case "publish":
                self.published.pop(event["port"], None)
                if (is_logged := self._recorder.note_counted(event)) and event["published"]:
                    self.published[event["port"]] = event["published"]
                return is_logged
        return False

    def _ask(self, message: AskPerson, process: Asker) -> None:
        ticket, what = message["ticket"], message["what"]

        def on_decision(decision: Decision) -> None:
            self._wanted.discard(ticket)
            self._send({"kind": "reply", "ticket": ticket, "decision": decision})

        def is_wanted() -> bool:
            return self._link is not None and ticket in self._wanted

        self._wanted.add(ticket)
        logged = str(_for_the_log(what))
        self._asks.put(Ask(message["asks"], what, logged, message["rule"], process, on_decision, is_wanted))

    def close(self) -> None:
        """Once the session's processes have ended, so that none makes a container behind the clearing."""
        self.serve()
        self._is_ending = True
        # With nothing to pass on or to clear up, it need not finish starting. The monitor ends it.
        if not (self._is_ready or self._network.has_called_gateway):
            return
        self._send({"kind": "ending"})
        if not wait_until(lambda: self._link is None, _CLEARING_SECONDS, self.serve):
            text = "the gateway did not finish clearing up; containers of the session may be left"
            self._recorder.note_gaps([Gap("gateway-died", text)])
