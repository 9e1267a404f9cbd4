"""Accepts the session's connections, and hands each request on them to the proxy or a credential gateway."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import h11

from fumehood.gateways.http import HttpError, StreamConnection
from fumehood.gateways.link import Link, Peer
from fumehood.gateways.listening import serve_connections

MAX_CONNECTIONS = 512
_IDLE_SECONDS = 300.0
_GRACE_SECONDS = 0.1  # for open connections, once the session has ended

Handler = Callable[[StreamConnection, h11.Request, Peer], Awaitable[None]]


async def serve_requests(listener: socket.socket, link: Link, handle: Handler) -> None:
    async def serve(connection: socket.socket) -> None:
        if peer := link.admit(connection):
            await _serve_connection(connection, peer, handle)
        else:
            with connection:
                _reject(HttpError(403, "this gateway serves one session alone"), connection)

    too_many = partial(_reject, HttpError(503, f"more than {MAX_CONNECTIONS} connections are open"))
    await serve_connections(
        [listener], link.ending, serve, turn_away=too_many, most=MAX_CONNECTIONS, grace_seconds=_GRACE_SECONDS
    )


def _reject(error: HttpError, connection: socket.socket) -> None:
    with suppress(OSError):
        connection.send(_error_response(error))


def _error_response(error: HttpError) -> bytes:
    """Of a refused CONNECT, most clients show the reason phrase at best."""
    reason = f"fumehood: {error.reason}"
    body = "".join(f"{line}\n" for line in (reason, error.hint) if line).encode()
    head = (
        f"HTTP/1.1 {error.status} {reason}",
        "Content-Type: text/plain; charset=utf-8",
        f"Content-Length: {len(body)}",
        "Connection: close",
    )
    return "\r\n".join((*head, "", "")).encode() + body


async def _serve_connection(connection: socket.socket, peer: Peer, handle: Handler) -> None:
    client = StreamConnection(*await asyncio.open_connection(sock=connection), to_session=True)
    try:
        async with asyncio.timeout(None) as deadline:
            watching = asyncio.create_task(_end_if_abandoned(client, deadline))
            try:
                await _serve_each_request(client, peer, handle)
            finally:
                watching.cancel()
        await _close(client)
    except (HttpError, OSError):
        pass  # there is no one left to tell
    finally:
        client.writer.transport.abort()


async def _serve_each_request(client: StreamConnection, peer: Peer, handle: Handler) -> None:
    try:
        while isinstance(request := await client.next_event(), h11.Request):
            await handle(client, request, peer)
            if not client.is_reusable:
                return
            client.http.start_next_cycle()
    except HttpError as error:
        if client.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            raise
        await client.write(_error_response(error))


async def _end_if_abandoned(client: StreamConnection, deadline: asyncio.Timeout) -> None:
    """A client that waits for an answer may wait as long as it likes."""
    while True:
        sent = client.sent
        await asyncio.sleep(_IDLE_SECONDS)
        has_left = client.reader.at_eof() or client.writer.is_closing()
        if client.sent == sent and (has_left or client.http.their_state is h11.IDLE):
            deadline.reschedule(0)
            return


async def _close(client: StreamConnection) -> None:
    await client.linger()
    client.writer.close()
    async with asyncio.timeout(_IDLE_SECONDS):
        await client.writer.wait_closed()
