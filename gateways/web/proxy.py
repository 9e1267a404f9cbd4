"""The session's HTTP proxy, which admits the listed hosts."""

import re
import socket

import h11

from fumehood.gateways.http import HttpError, StreamConnection
from fumehood.gateways.link import Link, Peer
from fumehood.gateways.web.addresses import embedded_ipv4, is_public, parse_authority
from fumehood.gateways.web.dialling import Dialler
from fumehood.gateways.web.fetches import Fetch
from fumehood.gateways.web.parent_proxy import parent_proxy
from fumehood.gateways.web.relay import Mask, exchange, forwarded_headers, tunnel
from fumehood.gateways.web.server import serve_requests
from fumehood.observer.live.denials import DOCKER_PORTS, docker_port
from fumehood.policy.hosts import Address, Host, HostRules, address_of, refusal

_URL = re.compile(r"http://([^/?#]*)([^#]*)", re.IGNORECASE)
_LOCAL_LOOK_UP_SECONDS = 2.0
_MAX_UNRESOLVED = 4096


async def serve(listener: socket.socket, link: Link) -> None:
    await serve_requests(listener, link, _Proxy(link).handle)


class _Proxy:
    def __init__(self, link: Link) -> None:
        self._link, self._policy = link, link.policy
        self._rules = HostRules(link.policy)
        self._dialler = Dialler(link)
        self._unresolved: set[str] = set()

    async def handle(self, client: StreamConnection, request: h11.Request, peer: Peer) -> None:
        if request.method == b"CONNECT":
            await self._tunnel(client, request, peer)
        elif url := _URL.match(request.target.decode()):
            await self._forward(client, request, peer, url[1], url[2])
        else:
            raise HttpError(400, "this proxy takes CONNECT, or a whole http:// URL")

    async def _tunnel(self, client: StreamConnection, request: h11.Request, peer: Peer) -> None:
        name, port = parse_authority(request.target.decode())
        if not isinstance(await client.next_event(), h11.EndOfMessage):
            raise HttpError(400, "CONNECT takes no body")
        async with await self._admit(peer, name, port) as fetch:
            if parent := parent_proxy(self._link.environment, "https", name, port):
                await self._check_local_addresses(peer, name, port)
                fetch.remote = await self._dialler.tunnel_through(parent, Host(name, port))
            else:
                fetch.remote = await self._connect(peer, name, port)
            fetch.is_tunnel = True
            await client.send(h11.Response(status_code=200, reason=b"Connection established", headers=[]))
            await tunnel(client, fetch.remote)

    async def _forward(
        self, client: StreamConnection, request: h11.Request, peer: Peer, authority: str, path: str
    ) -> None:
        name, port = parse_authority(authority, 80)
        host = str(Host(name, None if port == 80 else port))
        target = path if path.startswith("/") else f"/{path}"
        headers = [(b"Host", host.encode()), *forwarded_headers(request)]
        async with await self._admit(peer, name, port) as fetch:
            parent = parent_proxy(self._link.environment, "http", name, port)
            if parent:
                await self._check_local_addresses(peer, name, port)
                fetch.remote = await self._dialler.connect_to_proxy(parent)
                target, headers = f"http://{host}{target}", headers + parent.headers
            else:
                fetch.remote = await self._connect(peer, name, port)
            await exchange(client, fetch.remote, request, target.encode(), headers, Mask())

    async def _admit(self, peer: Peer, name: str, port: int) -> Fetch:
        """By the name alone: a look-up would already carry it to the outside."""
        if port in DOCKER_PORTS:
            denial = docker_port(str(Host(name, port)))
            await self._refuse(peer, Host(name, port), denial.rule, denial.hint, enforced=True)
        if (rule := self._rules.rule_for(name, port)) is None:
            await self._refuse(peer, Host(name, port), *refusal(self._policy, name, port))
        return Fetch(self._link, peer, name, port, rule or "audit")

    async def _connect(self, peer: Peer, name: str, port: int) -> StreamConnection:
        addresses = await self._dialler.resolve(name)
        allowed = [each for each in addresses if self._may_reach(each, port)]
        if not allowed and not address_of(name):
            await self._refuse_address(peer, name, port, addresses[0])
        return await self._dialler.connect(addresses if self._policy.audit else allowed, port)

    async def _check_local_addresses(self, peer: Peer, name: str, port: int) -> None:
        """The caller's proxy resolves the name anew, and may be the only one who can."""
        if name in self._unresolved or address_of(name):
            return
        try:
            addresses = await self._dialler.resolve(name, _LOCAL_LOOK_UP_SECONDS)
        except HttpError:
            if len(self._unresolved) < _MAX_UNRESOLVED:
                self._unresolved.add(name)
            return
        if private := next((each for each in addresses if not self._may_reach(each, port)), None):
            await self._refuse_address(peer, name, port, private)

    def _may_reach(self, address: Address, port: int) -> bool:
        forms = (address, embedded_ipv4(address))
        return is_public(address) or any(self._rules.rule_for(str(each), port) for each in forms)

    async def _refuse_address(self, peer: Peer, name: str, port: int, address: Address) -> None:
        # The address is the target, since it is what a rule must name.
        target = Host(str(address), port)
        rule = f"only-host: {name} resolves to an address that is not public"
        await self._refuse(peer, target, rule, f"allow it with --only-host {target}")

    async def _refuse(self, peer: Peer, host: Host, rule: str, hint: str, *, enforced: bool = False) -> None:
        """Returns only in an audit."""
        enforced = enforced or not self._policy.audit
        await self._link.deny(peer, "connect", str(host), rule, hint, enforced=enforced)
        if enforced and self._policy.coarse_feedback:
            raise HttpError(403, "refused by the session's policy")
        if enforced:
            raise HttpError(403, f"{host} is refused ({rule})", hint)
