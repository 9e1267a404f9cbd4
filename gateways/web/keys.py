"""The credential gateway: adds an API key to requests, for the one upstream that may have it."""

import re
import socket
from urllib.parse import unquote_to_bytes

import h11

from fumehood.gateways.http import Headers, HttpError, StreamConnection
from fumehood.gateways.link import Link, Peer
from fumehood.gateways.variables import PLACEHOLDER
from fumehood.gateways.web.dialling import Dialler, connect
from fumehood.gateways.web.fetches import Fetch
from fumehood.gateways.web.parent_proxy import parent_proxy
from fumehood.gateways.web.relay import Mask, exchange, forwarded_headers
from fumehood.gateways.web.server import serve_requests
from fumehood.policy.credentials import parse_upstream
from fumehood.policy.hosts import Host
from fumehood.policy.model import Credential

_PLACEHOLDER = PLACEHOLDER.encode()
_DECODINGS = 3  # each server on the way may undo one layer of escapes
_DOTS = re.compile(rb"[/\\]\.\.(?:[/\\;?#\0\s]|$)")


async def serve(listener: socket.socket, credential: Credential, link: Link) -> None:
    await serve_requests(listener, link, _KeyGateway(credential, link).handle)


def stays_beneath(target: bytes) -> bool:
    """Whether it is a path that no server would read as leaving the prefix before it."""
    path = target.partition(b"?")[0]
    for _ in range(_DECODINGS):
        path = unquote_to_bytes(path)
    return target.startswith(b"/") and not _DOTS.search(path) and path == unquote_to_bytes(path)


class _KeyGateway:
    def __init__(self, credential: Credential, link: Link) -> None:
        self._credential, self._link = credential, link
        self._upstream = parse_upstream(credential.upstream)
        self._rule = f"credential {credential.variable}"
        self._key = link.environment.get(credential.variable, "").strip()
        self._dialler = Dialler(link, needs_tls=self._upstream.is_tls)

    async def handle(self, client: StreamConnection, request: h11.Request, peer: Peer) -> None:
        _, name, port, prefix = self._upstream
        if request.method.upper() in (b"TRACE", b"TRACK", b"CONNECT") or not stays_beneath(request.target):
            hint = "it takes a path beneath its upstream, with no .., and no TRACE or CONNECT"
            await self._link.deny(peer, "connect", str(Host(name, port)), self._rule, hint)
            if self._link.policy.coarse_feedback:
                raise HttpError(403, "refused by the session's policy")
            raise HttpError(403, f"the request is refused ({self._rule})", hint)
        async with Fetch(self._link, peer, name, port, self._rule) as fetch:
            headers, target = self._headers(request), prefix.encode() + request.target
            fetch.remote = await self._connect()
            await exchange(client, fetch.remote, request, target, headers, Mask(self._key.encode()))

    def _headers(self, request: h11.Request) -> Headers:
        credential, (is_tls, name, port, _) = self._credential, self._upstream
        if not (self._key and self._key.isascii() and self._key.isprintable()):
            raise HttpError(502, f"the caller's {credential.variable} is empty, or cannot go in a header")
        ours = [
            (b"Host", str(Host(name, None if port == (443 if is_tls else 80) else port)).encode()),
            (credential.header.encode(), (credential.prefix + self._key).strip().encode()),
            (b"Accept-Encoding", b"identity"),  # or the mask could not see the key
        ]
        taken = {header.lower() for header, _ in ours}
        theirs = forwarded_headers(request)
        return ours + [
            each for each in theirs if each[0].lower() not in taken and _PLACEHOLDER not in each[1]
        ]

    async def _connect(self) -> StreamConnection:
        is_tls, name, port, _ = self._upstream
        if parent := parent_proxy(self._link.environment, "https", name, port):
            remote = await self._dialler.tunnel_through(parent, Host(name, port))
        else:
            remote = await connect(await self._dialler.resolve(name), port)
        if is_tls:
            await self._dialler.start_tls(remote, name)
        else:
            self._dialler.refuse_session_listener(remote, port)
        return remote
