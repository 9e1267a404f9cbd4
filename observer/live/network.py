"""Turns the ring's records of IP traffic into events, and gives each address the name that was looked up."""

from __future__ import annotations

import socket
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from fumehood.linux.resolv_conf import fixed_names, resolver_settings
from fumehood.observer.live.denials import Denial, docker_port
from fumehood.observer.live.dns_answers import parse_answer, without_length
from fumehood.observer.live.ring_event import RingEvent, address_in, protocol_of
from fumehood.observer.log.redact import redact
from fumehood.observer.receipt.gateway_uses import endpoint
from fumehood.policy.model import DNS_PORT, DOCKER_PORTS, Policy
from fumehood.probes import layout

if TYPE_CHECKING:
    from fumehood.observer.events import Connect, ConnectResult, Listen, Lookup
    from fumehood.policy.hosts import HostRules

_REMEMBERED_CALLERS, _REMEMBERED_NAMES = 4096, 65_536
# A resolver makes a UDP connect to one of these to learn an address's route, and sends nothing.
_SORTING_PORTS = (0, 9)
_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")


class Origin(NamedTuple):
    """Of something that was steered to the gateway."""

    pid: int
    actor: int
    address: str
    port: int


def _remember(table: dict[_Key, _Value], key: _Key, value: _Value, most: int) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > most:
        for old in list(table)[: most // 4]:
            del table[old]


class NetworkEvents:
    def __init__(self, policy: Policy) -> None:
        self.use_policy(policy)
        self._names: dict[tuple[int | None, str], str] = {}  # by who looked it up, or None for anyone
        self._lookups: dict[tuple[object, ...], None] = {}
        self._name_servers: list[str] = []
        self._fixed_names: dict[str, list[str]] | None = None
        self._callers: dict[int, tuple[int, int]] = {}
        self._origins: dict[tuple[str, str, int], list[Origin]] = {}
        self.has_called_gateway = self.has_new_listener = False

    def use_policy(self, policy: Policy) -> None:
        self._policy = policy
        self._hosts: HostRules | None = None

    def note_lookup(self, event: Lookup) -> bool:
        """False for a repeat. An answer with no address is one after any other."""
        actor, name, addresses = event["by"], event["name"], event["addresses"]
        if event["server"] == "gateway" or self._is_hosts_server(event["server"]):
            for address in addresses:
                # Only a stand-in has one name for everyone. Another program may mean a real address as it is.
                is_stand_in = event["server"] == "gateway"
                for who in (actor, None) if is_stand_in else (actor,):
                    _remember(self._names, (who, address), name, _REMEMBERED_NAMES)
        keys = [(actor, name, event["server"], *told) for told in (sorted(addresses), ())]
        is_new = keys[0] not in self._lookups
        for key in keys:
            _remember(self._lookups, key, None, _REMEMBERED_NAMES)
        return is_new

    def _is_hosts_server(self, address: str) -> bool:
        """A server of the session's choice could put any name to any address."""
        if address not in self._name_servers:
            self._name_servers = resolver_settings().servers
        return address in self._name_servers

    def _name_of(self, record: RingEvent) -> str | None:
        address = address_in(record.first)
        return self._names.get((record.actor, address)) or self._names.get((None, address))

    def lookup(self, record: RingEvent, time: str) -> Lookup | None:
        message = without_length(record.second) if record.detail == socket.IPPROTO_TCP else record.second
        if not (answer := parse_answer(message)):
            return None
        event: Lookup = {
            "kind": "lookup",
            "time": time,
            "by": record.actor,
            "name": redact([answer[0]])[0],
            "server": address_in(record.first),
            "addresses": answer[1],
        }
        return event if self.note_lookup(event) else None

    def listen(self, record: RingEvent, time: str) -> Listen:
        self.has_new_listener |= record.detail == socket.IPPROTO_TCP
        return {
            "kind": "listen",
            "time": time,
            "by": record.actor,
            "address": address_in(record.first),
            "port": record.number,
            "protocol": protocol_of(record),
        }

    def connect(self, record: RingEvent, time: str) -> Connect:
        event: Connect = {
            "kind": "connect",
            "time": time,
            "by": record.actor,
            "target": endpoint(address_in(record.first), record.number),
            "protocol": protocol_of(record),
            "count": 1,
        }
        if name := self._name_of(record):
            event["host"] = name
        return event

    def connect_result(self, record: RingEvent, time: str) -> ConnectResult:
        return {
            "kind": "connect_result",
            "time": time,
            "by": record.actor,
            "target": endpoint(address_in(record.first), record.number),
            "outcome": "connected" if record.detail else "failed",
            "count": 1,
        }

    def note_caller(self, record: RingEvent) -> None:
        """A gateway logs its own uses, and knows its callers only by their sockets."""
        self.has_called_gateway = True
        _remember(self._callers, record.was, (record.pid, record.actor), _REMEMBERED_CALLERS)

    def caller(self, cookie: int | None) -> tuple[int, int]:
        """Its pid and its exec, or zeros."""
        return self._callers.get(cookie or 0, (0, 0))

    def steered(self, record: RingEvent) -> Denial | None:
        origin = Origin(record.pid, record.actor, address_in(record.first), record.number)
        is_stream = record.detail == socket.IPPROTO_TCP
        if not is_stream and origin.port != DNS_PORT:
            target = endpoint(self._name_of(record) or origin.address, origin.port)
            return Denial("connect", target, "a name is reached over TCP alone", "for UDP, list its address")
        self.has_called_gateway = True
        source = (protocol_of(record), address_in(record.second), record.thread)
        # A resolver sends several queries from one port before it reads an answer.
        waiting = [] if is_stream else self._origins.get(source, [])
        del waiting[_REMEMBERED_CALLERS // 16 :]
        _remember(self._origins, source, [*waiting, origin], _REMEMBERED_CALLERS)
        return None

    def take_origin(self, source: tuple[str, str, int]) -> Origin | None:
        waiting = self._origins.get(source)
        return waiting.pop() if waiting else None

    def denial(self, record: RingEvent) -> Denial | None:
        address, name, port = address_in(record.first), self._name_of(record), record.number
        is_enforced = not record.verdict & layout.VERDICT_AUDIT
        if port in DOCKER_PORTS:
            return docker_port(endpoint(name or address, port))._replace(enforced=is_enforced)
        # Only a limited network refuses the rest, and its supervisor has this already.
        from fumehood.policy import hosts

        self._hosts = rules = self._hosts or hosts.HostRules(self._policy)
        target = endpoint(address, port)
        if is_enforced and rules.rule_for(address, port):
            rule = "private-net: a listed host is reached over TCP alone"
            return Denial("connect", target, rule, "for UDP, go without --private-net")
        if is_enforced or not name:
            # In a real run the gateway would have answered, and judged the name.
            is_query = port == DNS_PORT and not is_enforced
            rule, hint = hosts.refusal(self._policy, address, port)
            self._fixed_names = fixed_names() if self._fixed_names is None else self._fixed_names
            if listed := next(
                (each for each in self._fixed_names.get(address, ()) if rules.lists(each)), None
            ):
                hint = f"/etc/hosts gives {listed} this address, which needs its own rule: {hint}"
            return None if is_query else Denial("connect", target, rule, hint, is_enforced)
        if port in (DNS_PORT, *_SORTING_PORTS):
            return None
        if not rules.rule_for(name, port):
            return Denial("connect", endpoint(name, port), *hosts.refusal(self._policy, name, port), False)
        if (parsed := hosts.address_of(address)) and not rules.may_resolve_to(parsed, port):
            return Denial("connect", *hosts.refusal_of_address(self._policy, name, parsed, port), False)
        return None
