"""Judges a session's connections to the outside and dials them, for the proxy and for steered connects."""

import asyncio
import time

from fumehood.gateways.http import HttpError, StreamConnection
from fumehood.gateways.link import Link, Peer
from fumehood.gateways.web.dialling import Dialler, connect
from fumehood.gateways.web.fetches import Fetch
from fumehood.gateways.web.parent_proxy import parent_proxy
from fumehood.gateways.web.tls_hello import read_opening
from fumehood.observer.live.denials import docker_port
from fumehood.policy.hosts import Address, Host, address_of, is_loopback, refusal, refusal_of_address
from fumehood.policy.model import ASK_SECONDS, DOCKER_PORTS, GRANT
from fumehood.protocol.decisions import Decision

TLS_PORT = 443
ASK_RULE = "ask-hosts"
_LOCAL_LOOK_UP_SECONDS = 2.0
_REMEMBERED_NAMES = 4096
_FRESH_SECONDS = 2.0  # long enough for the connect that follows a lookup


class Outbound:
    def __init__(self, link: Link) -> None:
        self._link = link
        self.dialler = Dialler(link)
        self._unresolved: set[str] = set()
        self._lookups: dict[str, tuple[float, asyncio.Task[list[Address]]]] = {}
        self._asks: dict[Host, asyncio.Task[Decision]] = {}
        self._unspent: dict[Host, tuple[Decision, float]] = {}  # approvals, and when they lapse

    async def admit(self, peer: Peer, name: str, port: int) -> Fetch:
        """By the name alone: a look-up would already carry it to the outside."""
        host, policy = Host(name, port), self._link.policy
        if port in DOCKER_PORTS:
            denial = docker_port(str(host))
            await self._refuse(peer, str(host), denial.rule, denial.hint, enforced=True)
        if rule := self._link.hosts.rule_for(name, port):
            source = policy.sources.get(rule, "")
            rule = f"{rule}, {source}" if source.startswith(GRANT) else rule
        else:
            rule = await self._unlisted(peer, host, *refusal(policy, name, port))
        return Fetch(self._link, peer, name, port, rule)

    async def open(self, peer: Peer, name: str, port: int) -> StreamConnection:
        """A stream of bytes to a host that was admitted."""
        if parent := parent_proxy(self._link.environment, "https", name, port):
            await self.check_local_addresses(peer, name, port)
            return await self.dialler.tunnel_through(parent, Host(name, port))
        return await self.connect(peer, name, port)

    async def resolve(self, name: str) -> list[Address]:
        expiry, lookup = self._lookups.get(name, (0.0, None))
        if lookup is None or (lookup.done() and time.monotonic() > expiry):
            if len(self._lookups) >= _REMEMBERED_NAMES:
                self._lookups.clear()
            lookup = asyncio.create_task(self.dialler.resolve(name))
            self._lookups[name] = time.monotonic() + _FRESH_SECONDS, lookup
        return await asyncio.shield(lookup)

    async def connect(self, peer: Peer, name: str, port: int) -> StreamConnection:
        addresses = await self.resolve(name)
        allowed = [each for each in addresses if address_of(name) or self._may_resolve_to(each, port)]
        if not allowed:
            await self._unlisted_address(peer, name, addresses[0], port)
        if self._link.policy.audit:
            allowed = [each for each in addresses if each in allowed or not self._is_shut_out(str(each))]
        return await connect(allowed or addresses[:1], port)

    async def check_local_addresses(self, peer: Peer, name: str, port: int) -> None:
        """The caller's proxy resolves the name anew, and may be the only one who can."""
        if name in self._unresolved or address_of(name):
            return
        try:
            addresses = await self.dialler.resolve(name, _LOCAL_LOOK_UP_SECONDS)
        except HttpError:
            if len(self._unresolved) < _REMEMBERED_NAMES:
                self._unresolved.add(name)
            return
        if private := next((each for each in addresses if not self._may_resolve_to(each, port)), None):
            await self._unlisted_address(peer, name, private, port)

    async def opening(
        self, client: StreamConnection, peer: Peer, name: str, port: int, *, is_strict: bool = False
    ) -> bytes:
        """The client's first bytes. Many sites share an address, and a TLS hello picks one of them.

        If strict, they must be a hello for this very name, or else SSH, which some hosts serve on 443 too.
        """
        opening = await read_opening(client, awaits_ssh=is_strict)
        wanted = opening.server_name
        if address_of(name) or wanted == name or not opening.data:
            return opening.data
        if wanted and (is_strict or not self._link.hosts.rule_for(wanted, port)):
            rule = f"tls-name: the connection was to {name}"
            await self._refuse(peer, str(Host(wanted, port)), rule, "connect to it by its own name")
        elif is_strict and not opening.is_ssh:
            rule, hint = "tls-name: no TLS hello names the host", "list its address to send it anything else"
            await self._refuse(peer, str(Host(name, port)), rule, hint)
        return opening.data

    def _may_resolve_to(self, address: Address, port: int) -> bool:
        return self._link.hosts.may_resolve_to(address, port)

    def _is_shut_out(self, name: str) -> bool:
        """Neither an audit nor an approval opens the host's loopback to a private network."""
        return self._link.policy.private_net and is_loopback(name)

    async def _unlisted_address(self, peer: Peer, name: str, address: Address, port: int) -> None:
        _, rule, hint = refusal_of_address(self._link.policy, name, address, port)
        await self._unlisted(peer, Host(str(address), port), rule, hint)

    async def _unlisted(self, peer: Peer, host: Host, rule: str, hint: str) -> str:
        """Returns only if it may go ahead all the same, and then by which authority."""
        policy, is_shut_out = self._link.policy, self._is_shut_out(host.name)
        if policy.ask_hosts and not (policy.audit or is_shut_out):
            if (decision := await self._ask(peer, host, rule)).is_approval:
                return f"{ASK_RULE}, approved by {decision.decided_by}"
            hint = f"{decision.words()}; {hint}"
        await self._refuse(peer, str(host), rule, hint, enforced=is_shut_out)
        return "audit"

    async def _ask(self, peer: Peer, host: Host, rule: str) -> Decision:
        """Connections that wait for one host share an ask. It and its approval outlive them, for a retry."""
        decision, lapses_at = self._unspent.pop(host, (None, 0.0))
        if decision and time.monotonic() < lapses_at:
            return decision
        if host not in self._asks:
            self._asks[host] = asyncio.create_task(self._put_ask(peer, host, rule))
        decision = await asyncio.shield(self._asks[host])
        if decision.is_approval and self._link.has_left(peer):
            # It has seen its request fail, so that must not arrive after all.
            raise HttpError(503, "the client had gone")
        self._unspent.pop(host, None)
        return decision

    async def _put_ask(self, peer: Peer, host: Host, rule: str) -> Decision:
        decision = await self._link.ask(peer, "host", str(host), f"{ASK_RULE} ({rule})")
        del self._asks[host]
        if decision.is_approval:
            self._unspent[host] = decision, time.monotonic() + (self._link.policy.ask_timeout or ASK_SECONDS)
        return decision

    async def _refuse(self, peer: Peer, target: str, rule: str, hint: str, *, enforced: bool = False) -> None:
        """Returns only in an audit."""
        policy = self._link.policy
        enforced = enforced or not policy.audit
        await self._link.deny(peer, "connect", target, rule, hint, enforced=enforced)
        if enforced and policy.coarse_feedback:
            raise HttpError(403, "refused by the session's policy")
        if enforced:
            raise HttpError(403, f"{target} is refused ({rule})", hint)
