"""Puts each port that a private network listens on onto the host's loopback, for as long as it listens."""

import asyncio
import socket
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import partial

from fumehood.base.gaps import Gap
from fumehood.gateways.link import Link
from fumehood.gateways.listening import serve_connections
from fumehood.gateways.streams import accepted
from fumehood.gateways.tasks import in_background, start_tracked
from fumehood.gateways.web.dialling import connect
from fumehood.gateways.web.relay import tunnel
from fumehood.linux.loopback import LOOPBACK, listen_on_both, port_of
from fumehood.linux.sock_diag import listeners_of
from fumehood.policy.hosts import LOCALHOST, Address, address_of

MAX_PUBLISHED = 256
# A sign-in sends the browser to localhost:PORT, so these keep their number on the host if it is free. Any
# other, such as 3000, must stay free there. These are Codex's, Vault's, Azure's, gcloud's, Wrangler's and
# Firebase's. Most other tools take a port of the kernel's choice, which is never below the first here.
_FIRST_EPHEMERAL = 32768
_SIGN_IN_PORTS = (1455, 8250, 8400, 8085, 8976, 9005)
_SWEEP_SECONDS = 1.0  # the probes report a new listener, but not one that closes


async def serve(fixed: Mapping[int, Sequence[socket.socket]], link: Link) -> None:
    publisher = _Publisher(link)
    for host_port, port in link.policy.fixed_ports.items():
        publisher.serve(fixed[host_port], port, link.ending)
    async with in_background(publisher.follow_listeners()):
        await link.ending.wait()
    await publisher.close()


def _destinations(bound: Sequence[str]) -> list[Address]:
    """A wildcard is reached on loopback. :: may or may not take IPv4 too."""
    addresses = filter(None, map(address_of, bound))
    found = (LOCALHOST[each.version == 6] if each.is_unspecified else each for each in addresses)
    return list(dict.fromkeys(found)) or [*LOCALHOST]


class _Publisher:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._bound: dict[int, list[str]] = {}  # by port, the addresses that the session listens on
        self._ends: dict[int, asyncio.Event] = {}  # by the session's port, of those that are not fixed
        self._earlier: dict[int, int] = {}  # a server that restarts gets its port on the host again
        self._serving: set[asyncio.Task[None]] = set()
        self._has_told_of_failure = False

    def serve(self, listeners: Sequence[socket.socket], port: int, until: asyncio.Event) -> None:
        self._link.published.add(port_of(listeners))
        # A connection that was made outlives the listener, as a sign-in's last page does.
        serving = serve_connections(
            listeners, until, partial(self._relay, port), linger_until=self._link.ending
        )
        start_tracked(self._serving, serving)

    async def _relay(self, port: int, connection: socket.socket) -> None:
        is_ipv6 = connection.family == socket.AF_INET6
        addresses = sorted(
            _destinations(self._bound.get(port, ())), key=lambda each: (each.version == 6) != is_ipv6
        )
        async with accepted(connection) as client:
            with closing((server := await connect(addresses, port, self._link.make_socket)).writer):
                await tunnel(client, server)

    async def follow_listeners(self) -> None:
        has_news = self._link.has_new_listener
        while True:
            has_news.clear()
            with suppress(OSError):
                self._bound = listeners_of(self._link.cgroup_id, self._link.make_socket)
            for port in self._ends.keys() - self._bound.keys():
                self._ends.pop(port).set()
                self._link.published.discard(self._earlier[port])
                await self._link.log(None, {"kind": "publish", "port": port, "published": None})
            for port in sorted(self._bound.keys() - {*self._ends, *self._link.policy.fixed_ports.values()}):
                await self._publish(port)
            with suppress(TimeoutError):
                async with asyncio.timeout(_SWEEP_SECONDS if self._ends else None):
                    await has_news.wait()

    def _listen_for(self, port: int) -> list[socket.socket]:
        keeps_number = port >= _FIRST_EPHEMERAL or port in _SIGN_IN_PORTS
        wanted = (port * keeps_number, self._earlier.get(port, 0))
        # On a port that is let in, a connection would go round for ever.
        for each in (each for each in wanted if each and each not in self._link.policy.ports_let_in):
            with suppress(OSError):
                return listen_on_both(each)
        return listen_on_both()

    async def _publish(self, port: int) -> None:
        if len(self._ends) >= MAX_PUBLISHED:
            await self._tell_of_failure(f"only {MAX_PUBLISHED} are published at a time")
            return
        try:
            listeners = self._listen_for(port)
        except OSError as error:
            await self._tell_of_failure(f"the host has no port to spare: {error.strerror}")
            return
        self._earlier[port], self._ends[port] = port_of(listeners), asyncio.Event()
        address = f"{LOOPBACK[0]}:{self._earlier[port]}"
        is_logged = await self._link.log(None, {"kind": "publish", "port": port, "published": address})
        if is_logged:
            self.serve(listeners, port, self._ends[port])
        else:
            for listener in listeners:
                listener.close()

    async def _tell_of_failure(self, why: str) -> None:
        if not self._has_told_of_failure:
            self._has_told_of_failure = True
            await self._link.note_gap(Gap("ports-unpublished", f"some ports were not published, since {why}"))

    async def close(self) -> None:
        for end in self._ends.values():
            end.set()
        await asyncio.gather(*self._serving)
