"""Lets a private network reach what it may of the host's loopback: --host-port, and its name servers."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from ipaddress import ip_address

from fumehood.gateways.link import Link, Peer
from fumehood.gateways.listening import serve_connections, serve_datagrams
from fumehood.gateways.streams import accepted
from fumehood.gateways.web.dialling import connect
from fumehood.gateways.web.fetches import Fetch
from fumehood.gateways.web.relay import tunnel
from fumehood.policy.hosts import LOCALHOST

_ANSWER_SECONDS = 10
_MAX_ANSWER = 1 << 16


async def serve(ports: Sequence[socket.socket], name_servers: Sequence[socket.socket], link: Link) -> None:
    over_udp = [each for each in name_servers if each.type == socket.SOCK_DGRAM]
    await asyncio.gather(
        serve_connections(ports, link.ending, partial(_to_host_port, link)),
        serve_connections(
            [each for each in name_servers if each not in over_udp], link.ending, _to_name_server
        ),
        *(serve_datagrams(each, link.ending, partial(_ask_name_server, each)) for each in over_udp),
    )


async def _to_host_port(link: Link, connection: socket.socket) -> None:
    address, port = connection.getsockname()[:2]
    peer = link.admit(connection) or Peer()
    async with (
        accepted(connection) as client,
        Fetch(link, peer, "localhost", port, f"host-port {port}") as fetch,
    ):
        # The host's server may listen on either.
        fetch.remote = await connect(sorted(LOCALHOST, key=lambda each: str(each) != address), port)
        fetch.is_tunnel = True
        await tunnel(client, fetch.remote)


async def _to_name_server(connection: socket.socket) -> None:
    """The probes record this as they would on the host's network."""
    address, port = connection.getsockname()[:2]
    async with accepted(connection) as client:
        with closing((remote := await connect([ip_address(address)], port)).writer):
            await tunnel(client, remote)


async def _ask_name_server(listener: socket.socket, query: bytes, _: tuple[str, int]) -> bytes:
    with socket.socket(listener.family, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as server:
        server.connect(listener.getsockname())
        server.send(query)
        async with asyncio.timeout(_ANSWER_SECONDS):
            return await asyncio.get_running_loop().sock_recv(server, _MAX_ANSWER)
