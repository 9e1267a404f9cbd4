"""Serves each connection or datagram that comes to a gateway's sockets, in a task of its own."""

import asyncio
import socket
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress

from fumehood.gateways.http import accept_forever
from fumehood.gateways.tasks import Work, cancel_and_wait, in_background, start_tracked

MAX_CONNECTIONS = 1024  # at a time, for each use
_MAX_DATAGRAM, _MAX_UNANSWERED = 4096, 256
# A program may write, close and exit before the gateway has passed its bytes on.
_GRACE_SECONDS = 1.0
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


def reset(connection: socket.socket) -> None:
    """With a plain close, the far end would take a failure for the end of the stream."""
    with suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)


async def serve_connections(
    listeners: Sequence[socket.socket],
    until: asyncio.Event,
    serve: Callable[[socket.socket], Work[None]],
    *,
    turn_away: Callable[[socket.socket], None] = reset,
    most: int = MAX_CONNECTIONS,
    grace_seconds: float = _GRACE_SECONDS,
    linger_until: asyncio.Event | None = None,
) -> None:
    """Closes the listeners at the end. With `linger_until`, open connections then go on until that."""
    connections: set[asyncio.Task[None]] = set()

    def on_connection(connection: socket.socket) -> None:
        if len(connections) < most:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            start_tracked(connections, serve(connection))
        else:
            with connection:
                turn_away(connection)

    for listener in listeners:
        listener.setblocking(False)
    accepting = [asyncio.create_task(accept_forever(listener, on_connection)) for listener in listeners]
    await until.wait()
    await cancel_and_wait(*accepting)
    for listener in listeners:
        with listener, suppress(OSError):
            for _ in range(most):
                on_connection(listener.accept()[0])
    while connections and linger_until and not linger_until.is_set():
        async with in_background(linger_until.wait()) as ended:
            await asyncio.wait((ended, *connections), return_when=asyncio.FIRST_COMPLETED)
    if connections:
        await asyncio.wait(connections, timeout=grace_seconds)
    await cancel_and_wait(*connections)


async def serve_datagrams(
    listener: socket.socket,
    until: asyncio.Event,
    answer: Callable[[bytes, tuple[str, int]], Work[bytes | None]],
) -> None:
    loop, answering = asyncio.get_running_loop(), set[asyncio.Task[None]]()

    async def reply(data: bytes, source: tuple[str, int]) -> None:
        with suppress(OSError):
            if response := await answer(data, source):
                listener.sendto(response, source)

    def take() -> None:
        with suppress(OSError):
            for _ in range(_MAX_UNANSWERED):
                data, source = listener.recvfrom(_MAX_DATAGRAM)
                if len(answering) < _MAX_UNANSWERED:
                    start_tracked(answering, reply(data, source))

    listener.setblocking(False)
    loop.add_reader(listener, take)
    await until.wait()
    loop.remove_reader(listener)
    take()
    if answering:
        await asyncio.wait(answering, timeout=_GRACE_SECONDS)
    await cancel_and_wait(*answering)
    listener.close()
