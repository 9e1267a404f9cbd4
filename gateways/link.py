"""A gateway's link to its supervisor, which alone writes the log and puts asks to people."""

from __future__ import annotations

import asyncio
import itertools
import resource
import socket
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from fumehood.base.gaps import Gap
from fumehood.linux.procfs import cgroup_of
from fumehood.linux.sock_diag import SocketMaker, cgroups_on_port, tcp_peer
from fumehood.policy.hosts import HostRules
from fumehood.policy.model import Policy
from fumehood.protocol import envelope
from fumehood.protocol.decisions import Decision
from fumehood.protocol.peers import peer_of
from fumehood.service.network.socket_source import request_socket

if TYPE_CHECKING:
    from fumehood.observer.events import GatewayReport
    from fumehood.protocol.messages import FromGateway, GatewayRequest, Reply, ToGateway

MAX_MESSAGE = 96 << 10
# So few that their answers always fit in the socket, and a busy gateway never blocks its supervisor.
MAX_UNANSWERED = 64


class Peer(NamedTuple):
    """Who is at the far end of a connection, as the supervisor can look it up."""

    pid: int | None = None
    cookie: int | None = None  # of its socket
    actor: int | None = None  # its exec, if that is known already
    ends: tuple[tuple[str, int], tuple[str, int]] | None = None  # of a TCP connection: this one, and its own

    @property
    def identity(self) -> tuple[int | None, int | None, int | None]:
        return self.pid, self.cookie, self.actor


class Origin(NamedTuple):
    """Who sent something that was steered here, and where they meant it to go."""

    peer: Peer
    address: str
    port: int


class GatewayConfig(NamedTuple):
    session: str
    cgroup_id: int
    policy: Policy
    environment: Mapping[str, str]  # the caller's, with its keys and its own proxy
    uid: int
    socket_source: socket.socket | None = None  # if the network is private


class Link:
    def __init__(self, supervisor: socket.socket, config: GatewayConfig) -> None:
        self.session, self.cgroup_id, self.policy, self.environment, self.uid, self._source = config
        self.hosts = HostRules(self.policy)
        # In the session's network, which may not be this process's.
        self.make_socket: SocketMaker = (
            partial(request_socket, self._source) if self._source else socket.socket
        )
        self.published: set[int] = set()  # the host's ports that lead into the session
        # Gives the addresses of the session's containers that have a name.
        self.find_container: Callable[[str], Awaitable[list[str]]] | None = None
        self.has_new_listener = asyncio.Event()
        self._supervisor = supervisor
        self._tickets = itertools.count()
        self._answers: dict[int, asyncio.Future[Reply | None]] = {}
        self._is_lost = False
        self._sending = asyncio.Lock()
        self._turns = asyncio.Semaphore(MAX_UNANSWERED)
        # Set when the session's processes have ended, or its supervisor has died.
        self.ending = asyncio.Event()

    def admit(self, connection: Any) -> Peer | None:
        """None unless it comes from this session. Takes a socket, or a transport's "socket" extra."""
        try:
            if connection.family == socket.AF_UNIX:
                peer = peer_of(connection)
                is_ours = peer and cgroup_of(peer[0]).endswith(f"/fumehood-{self.session}/agent")
                return Peer(pid=peer[0]) if peer and is_ours else None
            ends = connection.getsockname(), connection.getpeername()
            far = tcp_peer(*ends, self.make_socket)
        except OSError:
            return None
        # A socket that is closed already has no cgroup. In a private network there is no one else.
        return Peer(cookie=far.cookie, ends=ends) if self._source or far.cgroup_id == self.cgroup_id else None

    def has_left(self, peer: Peer) -> bool:
        """The stream cannot tell a client that has closed from one that has only finished sending."""
        try:
            return peer.ends is not None and not tcp_peer(*peer.ends, self.make_socket).is_open
        except OSError:
            return True

    async def origin(self, protocol: str, source: tuple[str, int]) -> Origin | None:
        """None unless the probes steered it here from this session."""
        reply = await self._request(
            {"kind": "origin", "ticket": next(self._tickets), "source": (protocol, source[0], source[1])}
        )
        if not (found := reply and reply["origin"]):
            return None
        pid, actor, address, port = found
        return Origin(Peer(pid=pid, actor=actor), address, port)

    def is_sessions_port(self, port: int) -> bool:
        return port in self.published or self.cgroup_id in cgroups_on_port(port)

    async def log(self, peer: Peer | None, report: GatewayReport) -> bool:
        """False if it is not in the log. Then the use must not go ahead."""
        ticket = next(self._tickets)
        reply = await self._request(
            {"kind": "log", "ticket": ticket, "peer": (peer or Peer()).identity, "event": report}
        )
        return bool(reply and reply["is_logged"])

    async def deny(
        self, peer: Peer, kind: str, target: str, rule: str, hint: str, *, enforced: bool = True
    ) -> None:
        denial = (kind, target, rule, hint, enforced)
        await self._request(
            {"kind": "deny", "ticket": next(self._tickets), "peer": peer.identity, "denial": denial}
        )

    async def place_for_containers(self, *, is_slice: bool) -> str | None:
        """None if there is none, which the supervisor records."""
        reply = await self._request({"kind": "place", "ticket": next(self._tickets), "is_slice": is_slice})
        return reply["place"] if reply else None

    async def expect_entry(self, peer: Peer, container: str, argv: list[str] | None) -> None:
        ticket = next(self._tickets)
        await self._request(
            {"kind": "entry", "ticket": ticket, "peer": peer.identity, "container": container, "argv": argv}
        )

    async def check_entry(self, container: str) -> None:
        await self._request({"kind": "entered", "ticket": next(self._tickets), "container": container})

    async def note_gap(self, gap: Gap) -> None:
        await self._send({"kind": "gap", "code": gap.code, "text": gap.text})

    async def ask(self, peer: Peer, asks: str, what: str, rule: str) -> Decision:
        """Cancelling it withdraws the ask."""
        ticket = next(self._tickets)
        try:
            reply = await self._request(
                {
                    "kind": "ask",
                    "ticket": ticket,
                    "peer": peer.identity,
                    "asks": asks,
                    "what": what,
                    "rule": rule,
                }
            )
        except asyncio.CancelledError:
            await asyncio.shield(self._send({"kind": "withdraw", "ticket": ticket}))
            raise
        return Decision(*reply["decision"]) if reply else Decision("refused", "the lack of a supervisor")

    async def _request(self, message: GatewayRequest) -> Reply | None:
        answer = self._answers[message["ticket"]] = asyncio.get_running_loop().create_future()
        try:
            async with self._turns:
                return await answer if await self._send(message) else None
        finally:
            del self._answers[message["ticket"]]

    async def _send(self, message: FromGateway) -> bool:
        data = envelope.encode(message)
        if self._is_lost or len(data) > MAX_MESSAGE:
            return False
        try:
            async with self._sending:
                await asyncio.get_running_loop().sock_sendall(self._supervisor, data)
        except OSError:
            return False
        return True

    def _take(self, message: ToGateway) -> None:
        if message["kind"] == "reply":
            if (answer := self._answers.get(message["ticket"])) and not answer.done():
                answer.set_result(message)
        elif message["kind"] == "host":
            host, policy = message["host"], self.policy
            sources = {**policy.sources, f"only-host {host}": message["source"]}
            self.policy = policy._replace(only_hosts=(*policy.only_hosts, host), sources=sources)
            self.hosts = HostRules(self.policy)
        else:
            (self.ending if message["kind"] == "ending" else self.has_new_listener).set()

    async def listen(self) -> None:
        loop = asyncio.get_running_loop()
        if self._source:
            # It is readable only if its process has died. The gateway then ends too, which the record shows.
            loop.add_reader(self._source, self.ending.set)
        try:
            while data := await loop.sock_recv(self._supervisor, MAX_MESSAGE):
                self._take(cast("ToGateway", envelope.decode(data)[0]))
        except OSError:
            pass
        self._is_lost = True
        self.ending.set()
        for answer in self._answers.values():
            if not answer.done():
                answer.set_result(None)


# Serves until `link.ending` is set, then clears up and returns.
Gateway = Callable[[Link], Coroutine[None, None, None]]


def run(gateways: list[Gateway], supervisor: socket.socket, config: GatewayConfig) -> None:
    async def serve_all() -> None:
        link = Link(supervisor, config)
        serving = asyncio.gather(*(gateway(link) for gateway in gateways))
        listening = asyncio.create_task(link.listen())
        await asyncio.sleep(0)  # so that each has read its files
        with suppress(OSError):
            supervisor.send(envelope.encode({"kind": "ready"}))
        await serving
        listening.cancel()

    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    supervisor.setblocking(False)
    asyncio.run(serve_all())
