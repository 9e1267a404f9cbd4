"""One HTTP/1.1 connection over a non-blocking socket. Nothing is read before it is wanted."""

import asyncio
import select
import socket
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import h11

MAX_HEAD = 1 << 20  # a build's head holds its arguments and every registry's login
_CHUNK = 256 << 10

Result = TypeVar("Result")


class CallError(Exception):
    """Ends a call with an error in the engine's own format."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@asynccontextmanager
async def alongside(work: Coroutine[Any, Any, Result]) -> AsyncIterator[asyncio.Task[Result]]:
    """The task is over when the block is, so its sockets can be closed."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


class Wire:
    def __init__(self, connection: socket.socket, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        connection.setblocking(False)
        self.socket = connection
        self.http = h11.Connection(role, max_incomplete_event_size=MAX_HEAD)
        self._loop = asyncio.get_running_loop()

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self._loop.sock_recv(self.socket, _CHUNK))
        return event

    async def send(self, *events: h11.Event) -> None:
        await self.write(b"".join(self.http.send(event) or b"" for event in events))

    async def write(self, data: bytes) -> None:
        if data:
            await self._loop.sock_sendall(self.socket, data)

    async def invite_body(self) -> None:
        if self.http.they_are_waiting_for_100_continue:
            await self.send(h11.InformationalResponse(status_code=100, headers=[]))

    async def read_body(self, limit: int) -> bytes:
        body = bytearray()
        while isinstance(event := await self.receive(), h11.Data):
            body += event.data
            if len(body) > limit:
                raise CallError(413, f"fumehood: the body is over {limit >> 20} MiB")
        return bytes(body)

    async def pass_body(self, other: "Wire") -> None:
        while isinstance(event := await self.receive(), h11.Data):
            await other.send(h11.Data(data=event.data))
        await other.send(h11.EndOfMessage())

    async def pass_raw(self, other: "Wire") -> None:
        """All that follows the last HTTP message, then the end of the stream."""
        await other.write(self.http.trailing_data[0])
        while data := await self._loop.sock_recv(self.socket, _CHUNK):
            await other.write(data)
        other.socket.shutdown(socket.SHUT_WR)

    def abort(self) -> None:
        self.socket.shutdown(socket.SHUT_RDWR)

    async def discard(self) -> None:
        while await self._loop.sock_recv(self.socket, _CHUNK):
            pass

    async def hang_up(self) -> None:
        """Returns once the far end is gone. One that has only finished sending is not."""
        is_gone = asyncio.Event()
        with select.epoll() as watch:
            watch.register(self.socket, select.EPOLLHUP)
            self._loop.add_reader(watch, is_gone.set)
            try:
                await is_gone.wait()
            finally:
                self._loop.remove_reader(watch)

    async def while_connected(self, work: Coroutine[Any, Any, Result]) -> Result:
        async with alongside(work) as working, alongside(self.hang_up()) as gone:
            await asyncio.wait((working, gone), return_when=asyncio.FIRST_COMPLETED)
            if not working.done():
                raise ConnectionResetError
            return working.result()
