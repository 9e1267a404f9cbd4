"""Serves the session's Docker socket: each call is read, judged, perhaps asked about, logged and sent on."""

import asyncio
import socket
from contextlib import suppress
from http import HTTPStatus

import h11

from fumehood.base.text import printable
from fumehood.gateways.docker import calls, relay
from fumehood.gateways.docker.documents import encode, malformed
from fumehood.gateways.docker.endpoint_checks import judge
from fumehood.gateways.docker.engine import Engine
from fumehood.gateways.docker.following import Following
from fumehood.gateways.docker.owned_resources import OwnedResources
from fumehood.gateways.docker.review import OnSuccess, RequestReview
from fumehood.gateways.http import HttpError, SocketConnection, accept_forever
from fumehood.gateways.link import Link, Peer
from fumehood.gateways.tasks import in_background, start_tracked
from fumehood.policy.rules import Rules

MAX_CONNECTIONS = 256
MAX_QUESTION = 7_000
_IN_FLIGHT_SECONDS = 4
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


async def _send_error(client: SocketConnection, error: HttpError, *, is_head: bool = False) -> None:
    body = b"" if error.status == 204 else encode({"message": printable(str(error))}) + b"\n"
    headers = [("Content-Type", "application/json"), ("Content-Length", str(len(body)))]
    if client.http.their_state in (h11.IDLE, h11.SEND_BODY, h11.ERROR):
        headers.append(("Connection", "close"))
    head = h11.Response(status_code=error.status, reason=_PHRASES.get(error.status, ""), headers=headers)
    await client.send(head, h11.Data(data=b"" if is_head else body), h11.EndOfMessage())


class _Gateway:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._rules = Rules(link.policy)
        self._engine = Engine(link.policy.docker_socket or "")
        self._owned = OwnedResources(self._engine, link)
        self._following = Following(self._engine, self._owned, link)
        self._connections: set[asyncio.Task[None]] = set()
        self._in_flight: set[asyncio.Task[list[h11.Event]]] = set()

    def on_connection(self, connection: socket.socket) -> None:
        if peer := self._link.admit(connection):
            start_tracked(self._connections, self._serve_connection(connection, peer))
        else:
            connection.close()

    async def close(self) -> None:
        for task in self._connections:
            task.cancel()
        # A container that is being made must be known before it can be ended.
        if pending := {*self._connections, *self._in_flight}:
            await asyncio.wait(pending, timeout=_IN_FLIGHT_SECONDS)
        await self._owned.clean_up()

    async def _serve_connection(self, connection: socket.socket, peer: Peer) -> None:
        with connection, suppress(OSError, h11.ProtocolError):
            client = SocketConnection(connection, h11.SERVER)
            if len(self._connections) > MAX_CONNECTIONS:
                await _send_error(client, HttpError(503, f"fumehood: over {MAX_CONNECTIONS} connections"))
            else:
                while await self._serve_one(client, peer):
                    client.http.start_next_cycle()
            await client.linger()

    async def _serve_one(self, client: SocketConnection, peer: Peer) -> bool:
        """Whether another request may follow."""
        is_head, review = False, None
        try:
            try:
                if not isinstance(request := await client.next_event(), h11.Request):
                    return False
                is_head = request.method == b"HEAD"
                review = RequestReview(
                    calls.parse(request),
                    peer,
                    session=self._link.session,
                    rules=self._rules,
                    engine=self._engine,
                    owned=self._owned,
                )
                await relay.read_document(client, review.call, review.route)
            except h11.RemoteProtocolError:
                raise malformed("it is not well-formed HTTP/1.1") from None
            await self._authorise(client, review)
            await self._following.prepare(review)
            if await self._forward(client, review):
                return False
        except HttpError as error:
            if not (review and review.is_logged):
                what, line = (review.summary, review.request) if review else ("docker (unreadable)", "")
                await self._link.log(
                    peer, {"kind": "docker", "what": what, "request": line, "outcome": "unsent"}
                )
            await _send_error(client, error, is_head=is_head)
        return client.is_reusable

    async def _authorise(self, client: SocketConnection, review: RequestReview) -> None:
        """Returns only if the call may go ahead, and is in the log."""
        link, peer, outcome = self._link, review.peer, "passed"
        while reasons := await judge(review):
            what, rule = printable(review.question(reasons)), reasons[0].rule
            if link.policy.audit:
                await link.deny(peer, "docker", what[:MAX_QUESTION], rule, "it would ask", enforced=False)
                outcome = "audited"
            elif len(what) > MAX_QUESTION:  # never cut: nobody should approve what they cannot see
                raise malformed(f"the ask would be over {MAX_QUESTION:,} characters")
            elif (decision := await client.while_connected(link.ask(peer, "docker", what, rule))).is_approval:
                outcome = "approved"
            else:
                await link.deny(peer, "docker", what, rule, decision.words())
                review.is_logged = True
                raise HttpError(403, f"fumehood: {what} needs approval ({rule}): {decision.words()}")
            review.approved.update(reasons)
        outcome = "opaque" if review.route.kind == "tunnel" else outcome
        if not await link.log(
            peer, {"kind": "docker", "what": review.summary, "request": review.request, "outcome": outcome}
        ):
            raise HttpError(503, "fumehood: the call could not be logged, so it was not made")
        review.is_logged = True

    async def _forward(self, client: SocketConnection, review: RequestReview) -> bool:
        """True if the connection holds no more HTTP."""
        try:
            if review.on_success:
                task = start_tracked(self._in_flight, self._exchange(review, review.on_success))
                await client.send(*await asyncio.shield(task))
                return False
            async with self._engine.connect() as engine:
                return await relay.relay(client, engine, review.call, review.route)
        except (OSError, h11.ProtocolError) as error:
            if client.http.our_state is not h11.SEND_RESPONSE:
                raise
            raise self._engine.failure(error) from None

    async def _exchange(self, review: RequestReview, on_success: OnSuccess) -> list[h11.Event]:
        async with self._engine.connect() as engine:
            return await relay.exchange(engine, review.call, review.route, on_success)


async def serve(listener: socket.socket, link: Link) -> None:
    gateway = _Gateway(link)
    listener.setblocking(False)
    async with in_background(accept_forever(listener, gateway.on_connection)):
        await link.ending.wait()
    listener.close()
    await gateway.close()
