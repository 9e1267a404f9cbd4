"""The session's HTTP proxy, which admits the listed hosts."""

import re
import socket
from functools import partial

import h11

from fumehood.gateways.http import HttpError, StreamConnection
from fumehood.gateways.link import Link, Peer
from fumehood.gateways.web.addresses import parse_authority
from fumehood.gateways.web.outbound import Outbound
from fumehood.gateways.web.parent_proxy import parent_proxy
from fumehood.gateways.web.relay import Mask, exchange, forwarded_headers, tunnel
from fumehood.gateways.web.server import serve_requests
from fumehood.policy.hosts import Host

_URL = re.compile(r"http://([^/?#]*)([^#]*)", re.IGNORECASE)


async def serve(listener: socket.socket, link: Link) -> None:
    await serve_requests(listener, link, _Proxy(link).handle)


class _Proxy:
    def __init__(self, link: Link) -> None:
        self._link, self._outbound = link, Outbound(link)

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
        async with await self._outbound.admit(peer, name, port) as fetch:
            fetch.remote = await self._outbound.open(peer, name, port)
            fetch.is_tunnel = True
            await client.send(h11.Response(status_code=200, reason=b"Connection established", headers=[]))
            await tunnel(client, fetch.remote, partial(self._outbound.opening, client, peer, name, port))

    async def _forward(
        self, client: StreamConnection, request: h11.Request, peer: Peer, authority: str, path: str
    ) -> None:
        name, port = parse_authority(authority, 80)
        host = str(Host(name, None if port == 80 else port))
        target = path if path.startswith("/") else f"/{path}"
        headers = [(b"Host", host.encode()), *forwarded_headers(request)]
        async with await self._outbound.admit(peer, name, port) as fetch:
            parent = parent_proxy(self._link.environment, "http", name, port)
            if parent:
                await self._outbound.check_local_addresses(peer, name, port)
                fetch.remote = await self._outbound.dialler.connect_to_proxy(parent)
                target, headers = f"http://{host}{target}", headers + parent.headers
            else:
                fetch.remote = await self._outbound.connect(peer, name, port)
            await exchange(client, fetch.remote, request, target.encode(), headers, Mask())
