"""Accepts the session's connections, and hands each request on them to a gateway."""

import asyncio
import resource
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

import h11

from fumehood.gateways.link import Link, Peer
from fumehood.gateways.web.wire import Failure, Wire

MAX_CONNECTIONS = 512
_IDLE_SECONDS = 300.0
_LINGER_SECONDS = 2.0
_LAST_MOMENT = 0.1

Handler = Callable[[Wire, h11.Request, Peer], Awaitable[None]]


async def serve_requests(listener: socket.socket, link: Link, handle: Handler) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    listener.setblocking(False)
    listener.listen(MAX_CONNECTIONS)
    conversations: set[asyncio.Task[None]] = set()
    accepting = asyncio.create_task(_accept(listener, link, handle, conversations))
    await link.ending.wait()
    accepting.cancel()
    if conversations:
        await asyncio.wait(conversations, timeout=_LAST_MOMENT)
    for conversation in conversations:
        conversation.cancel()
    await asyncio.gather(accepting, *conversations, return_exceptions=True)
    listener.close()


async def _accept(
    listener: socket.socket, link: Link, handle: Handler, conversations: set[asyncio.Task[None]]
) -> None:
    while True:
        try:
            connection, _ = await asyncio.get_running_loop().sock_accept(listener)
        except OSError:
            await asyncio.sleep(0.1)  # out of descriptors, until a connection ends
            continue
        if (peer := link.admit(connection)) is None:
            _turn_away(connection, Failure(403, "this gateway serves one session alone"))
        elif len(conversations) >= MAX_CONNECTIONS:
            _turn_away(connection, Failure(503, f"more than {MAX_CONNECTIONS} connections are open"))
        else:
            conversation = asyncio.create_task(_converse(connection, peer, handle))
            conversations.add(conversation)
            conversation.add_done_callback(conversations.discard)
        await asyncio.sleep(0)  # a flood of connections must not starve those that are open


def _turn_away(connection: socket.socket, failure: Failure) -> None:
    with connection, suppress(OSError):
        connection.send(_answer(failure))


def _answer(failure: Failure) -> bytes:
    """Of a refused CONNECT, most clients show the reason phrase at best."""
    reason = f"fumehood: {failure.reason}"
    body = "".join(f"{line}\n" for line in (reason, failure.hint) if line).encode()
    head = (
        f"HTTP/1.1 {failure.status} {reason}",
        "Content-Type: text/plain; charset=utf-8",
        f"Content-Length: {len(body)}",
        "Connection: close",
    )
    return "\r\n".join((*head, "", "")).encode() + body


async def _converse(connection: socket.socket, peer: Peer, handle: Handler) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client = Wire(*await asyncio.open_connection(sock=connection), to_session=True)
    try:
        async with asyncio.timeout(None) as deadline:
            watching = asyncio.create_task(_end_if_abandoned(client, deadline))
            try:
                await _answer_each(client, peer, handle)
            finally:
                watching.cancel()
        await _linger(client)
    except (Failure, OSError):
        pass  # there is no one left to tell
    finally:
        client.writer.transport.abort()


async def _answer_each(client: Wire, peer: Peer, handle: Handler) -> None:
    try:
        while isinstance(request := await client.next_event(), h11.Request):
            await handle(client, request, peer)
            if client.http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                return
            client.http.start_next_cycle()
    except Failure as failure:
        if client.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            raise
        await client.write(_answer(failure))


async def _end_if_abandoned(client: Wire, deadline: asyncio.Timeout) -> None:
    """A client that waits for an answer may wait as long as it likes."""
    while True:
        sent = client.sent
        await asyncio.sleep(_IDLE_SECONDS)
        has_left = client.reader.at_eof() or client.writer.is_closing()
        if client.sent == sent and (has_left or client.http.their_state is h11.IDLE):
            deadline.reschedule(0)
            return


async def _linger(client: Wire) -> None:
    """Closing with a request unread would reset the connection, and the answer would be lost."""
    client.end_writing()
    with suppress(TimeoutError):
        async with asyncio.timeout(_LINGER_SECONDS):
            while await client.read():
                pass
    client.writer.close()
    async with asyncio.timeout(_IDLE_SECONDS):
        await client.writer.wait_closed()
