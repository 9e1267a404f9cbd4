"""Serves what the probes steer to the gateway: DNS queries, and connects that are judged as a fetch is."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from ipaddress import ip_address

from fumehood.gateways.http import HttpError, StreamConnection
from fumehood.gateways.link import Link, Peer
from fumehood.gateways.listening import serve_connections, serve_datagrams
from fumehood.gateways.names.resolver import Resolver
from fumehood.gateways.names.stand_ins import StandIns
from fumehood.gateways.streams import accepted
from fumehood.gateways.tasks import start_tracked
from fumehood.gateways.web.outbound import TLS_PORT, Outbound
from fumehood.gateways.web.relay import tunnel
from fumehood.policy.hosts import Host, address_of
from fumehood.policy.model import DNS_PORT
from fumehood.policy.table import STAND_INS

_MOST_LISTENERS = 4  # in one network


async def serve(
    streams: Sequence[socket.socket], queries: Sequence[socket.socket], more: socket.socket | None, link: Link
) -> None:
    steered = _Steered(link, with_ipv6=len(streams) > 1)
    await asyncio.gather(
        steered.listen([*streams, *queries], link.ending, is_followed=False),
        *([_serve_more(more, steered, link)] if more else ()),
    )


async def _serve_more(monitor: socket.socket, steered: "_Steered", link: Link) -> None:
    """The monitor opens listeners in each container's network, and tells when that has gone."""
    loop, ends, serving = asyncio.get_running_loop(), dict[bytes, asyncio.Event](), set[asyncio.Task[None]]()

    def take() -> None:
        network, descriptors, _, _ = socket.recv_fds(monitor, 32, _MOST_LISTENERS)
        if not network:
            loop.remove_reader(monitor)
        if earlier := ends.pop(network, None):
            earlier.set()
        if listeners := [socket.socket(fileno=each) for each in descriptors]:
            ends[network] = asyncio.Event()
            start_tracked(serving, steered.listen(listeners, ends[network], is_followed=True))

    loop.add_reader(monitor, take)
    await link.ending.wait()
    loop.remove_reader(monitor)
    for end in ends.values():
        end.set()
    await asyncio.gather(*serving)


class _Steered:
    def __init__(self, link: Link, *, with_ipv6: bool) -> None:
        self._link, self._outbound = link, Outbound(link)
        self._stand_ins = StandIns(link.policy.stand_in_range or STAND_INS, with_ipv6=with_ipv6)
        self._resolver = Resolver(link, self._outbound, self._stand_ins)

    async def listen(
        self, listeners: list[socket.socket], until: asyncio.Event, *, is_followed: bool
    ) -> None:
        streams = [each for each in listeners if each.type == socket.SOCK_STREAM]
        answer = partial(self._answer, is_followed)
        await asyncio.gather(
            serve_connections(streams, until, partial(self._serve, is_followed)),
            *(serve_datagrams(each, until, answer) for each in listeners if each not in streams),
        )

    async def _answer(self, is_followed: bool, query: bytes, source: tuple[str, int]) -> bytes | None:
        origin = await self._link.origin("udp", source)
        return await self._resolver.answer(query, origin.peer, is_followed) if origin else None

    async def _serve(self, is_followed: bool, connection: socket.socket) -> None:
        async with accepted(connection) as client:
            if not (origin := await self._link.origin("tcp", connection.getpeername())):
                raise HttpError(403, "this gateway serves one session alone")
            peer, address, port = origin
            # Only in the session's own network can it be asked whether the far end is still there.
            if not is_followed:
                peer = peer._replace(ends=(connection.getsockname(), connection.getpeername()))
            if port == DNS_PORT:
                await self._answer_each(client, peer, is_followed)
            else:
                await self._relay(client, peer, await self._name_at(peer, address, port), port)

    async def _name_at(self, peer: Peer, address: str, port: int) -> str:
        if name := self._stand_ins.name_at(parsed := ip_address(address)):
            return name
        if parsed in self._stand_ins and not self._link.hosts.rule_for(address, port):
            hint = "connect by a listed name; if this is a real address, change --stand-in-range"
            await self._link.deny(peer, "connect", str(Host(address, port)), "stand-in for no name", hint)
            raise HttpError(403, "it stands for no name")
        return address

    async def _answer_each(self, client: StreamConnection, peer: Peer, is_followed: bool) -> None:
        with suppress(asyncio.IncompleteReadError):
            while True:
                query = await client.reader.readexactly(int.from_bytes(await client.reader.readexactly(2)))
                if not (answer := await self._resolver.answer(query, peer, is_followed)):
                    return
                await client.write(len(answer).to_bytes(2) + answer)

    async def _relay(self, client: StreamConnection, peer: Peer, name: str, port: int) -> None:
        admitted = await self._outbound.admit(peer, name, port)
        # There the client speaks first, so a wrong name is refused before the server hears of it.
        is_strict = port == TLS_PORT and not address_of(name)
        hello = await self._outbound.opening(client, peer, name, port, is_strict=True) if is_strict else None

        async def opening() -> bytes:
            return await self._outbound.opening(client, peer, name, port) if hello is None else hello

        async with admitted as fetch:
            fetch.remote = await self._outbound.open(peer, name, port)
            fetch.is_tunnel = True
            await tunnel(client, fetch.remote, opening)
