"""HTTP/1.1 connections for the gateways, parsed by h11.

There are two transports. The Docker gateway uses bare sockets, so that nothing is read before it is wanted.
The web gateways use asyncio's streams, which can switch to TLS.
"""

import asyncio
import os
import select
import socket
import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable, Container
from contextlib import suppress
from typing import ClassVar

import h11

from fumehood.gateways.tasks import Result, Work, in_background

Headers = list[tuple[bytes, bytes]]
ResponseHead = h11.Response | h11.InformationalResponse
Role = type[h11.CLIENT] | type[h11.SERVER]

_READ_SIZE = 256 << 10
_LINGER_SECONDS = 2


class HttpError(Exception):
    """Ends a request with an answer of ours. It quotes no header: the session and the log see it."""

    def __init__(self, status: int, reason: str, hint: str = "") -> None:
        super().__init__(reason)
        self.status, self.reason, self.hint = status, reason, hint


class ClientLeftError(HttpError):
    def __init__(self) -> None:
        super().__init__(400, "the client hung up")


def reason_of(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the certificate is not trusted: {error.verify_message}"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {error.reason}"
    if isinstance(error, socket.gaierror):
        return "the name does not resolve"
    if isinstance(error, TimeoutError):
        return "timed out"
    return os.strerror(error.errno).lower() if error.errno else "the connection was lost"


def headers_except(message: h11.Request | ResponseHead, dropped: Container[bytes]) -> Headers:
    """In the sender's own spelling. `dropped` is in lower case."""
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in dropped]


async def accept_forever(listener: socket.socket, on_connection: Callable[[socket.socket], None]) -> None:
    while True:
        try:
            connection, _ = await asyncio.get_running_loop().sock_accept(listener)
        except OSError:
            await asyncio.sleep(0.1)  # out of descriptors, until a connection ends
            continue
        on_connection(connection)
        await asyncio.sleep(0)  # a flood of connections must not starve those that are open


class Connection(ABC):
    """One end of a connection: HTTP messages, and plain bytes once it has become a tunnel."""

    MAX_HEAD: ClassVar[int]  # bytes in a message's first line and headers

    def __init__(self, role: Role) -> None:
        self.http = h11.Connection(role, max_incomplete_event_size=self.MAX_HEAD)

    @abstractmethod
    async def read(self, at_most: int = _READ_SIZE) -> bytes: ...

    @abstractmethod
    async def write(self, data: bytes) -> None: ...

    @abstractmethod
    def end_writing(self) -> None: ...

    def _parser_room(self) -> int:
        """How many bytes the parser may be given next."""
        return _READ_SIZE

    @property
    def is_reusable(self) -> bool:
        """Whether a request and its answer are complete, and another request may follow."""
        return self.http.our_state is h11.DONE and self.http.their_state is h11.DONE

    async def next_event(self, read_size: int = _READ_SIZE) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.read(min(read_size, self._parser_room())))
        return event

    async def send(self, *events: h11.Event) -> None:
        if data := b"".join(self.http.send(event) or b"" for event in events):
            await self.write(data)

    async def copy_raw_to(self, sink: "Connection", opening: bytes = b"") -> None:
        """All that follows the last HTTP message, then the end. `opening` is its start, if that was read."""
        if already_read := opening or self.http.trailing_data[0]:
            await sink.write(already_read)
        while data := await self.read():
            await sink.write(data)
        sink.end_writing()

    async def linger(self) -> None:
        """Before closing. With a request unread, the client would see a reset and not the answer."""
        self.end_writing()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while await self.read():
                    pass


class SocketConnection(Connection):
    """The Docker gateway's. Errors of the socket and of h11 reach the caller as they are."""

    MAX_HEAD = 1 << 20  # a build's head holds its arguments and every registry's login

    def __init__(self, connection: socket.socket, role: Role) -> None:
        super().__init__(role)
        connection.setblocking(False)
        self._socket = connection
        self._loop = asyncio.get_running_loop()

    async def read(self, at_most: int = _READ_SIZE) -> bytes:
        return await self._loop.sock_recv(self._socket, at_most)

    async def write(self, data: bytes) -> None:
        await self._loop.sock_sendall(self._socket, data)

    def end_writing(self) -> None:
        self._socket.shutdown(socket.SHUT_WR)

    def abort(self) -> None:
        self._socket.shutdown(socket.SHUT_RDWR)

    async def continue_if_expected(self) -> None:
        if self.http.they_are_waiting_for_100_continue:
            await self.send(h11.InformationalResponse(status_code=100, headers=[]))

    async def read_response_head(self) -> ResponseHead:
        """Skips interim answers, except a switch of protocols."""
        while isinstance(event := await self.next_event(), ResponseHead):
            if event.status_code == 101 or isinstance(event, h11.Response):
                return event
        raise ConnectionResetError

    async def read_body(self, limit: int) -> bytes:
        body = bytearray()
        while isinstance(event := await self.next_event(), h11.Data):
            body += event.data
            if len(body) > limit:
                raise HttpError(413, f"fumehood: the body is over {limit >> 20} MiB")
        return bytes(body)

    async def copy_body_to(self, sink: Connection) -> None:
        while isinstance(event := await self.next_event(), h11.Data):
            await sink.send(h11.Data(data=event.data))
        await sink.send(h11.EndOfMessage())

    async def wait_for_hang_up(self) -> None:
        """Returns once the peer is gone. One that has only finished sending is not."""
        is_gone = asyncio.Event()
        with select.epoll() as watch:
            watch.register(self._socket, select.EPOLLHUP)
            self._loop.add_reader(watch, is_gone.set)
            try:
                await is_gone.wait()
            finally:
                self._loop.remove_reader(watch)

    async def while_connected(self, work: Work[Result]) -> Result:
        """Cancels the work if the peer hangs up first."""
        async with in_background(work) as working, in_background(self.wait_for_hang_up()) as gone:
            await asyncio.wait((working, gone), return_when=asyncio.FIRST_COMPLETED)
            if not working.done():
                raise ConnectionResetError
            return working.result()


class StreamConnection(Connection):
    """The web gateways'. Raises only HttpError: h11's own errors quote headers, and one may hold a key."""

    MAX_HEAD = 64 << 10

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, to_session: bool
    ) -> None:
        super().__init__(h11.SERVER if to_session else h11.CLIENT)
        self.reader, self.writer = reader, writer
        self._to_session = to_session
        self.sent = self.received = 0

    async def read(self, at_most: int = _READ_SIZE) -> bytes:
        try:
            data = await self.reader.read(at_most)
        except OSError as error:
            raise self._lost(error) from None
        self.received += len(data)
        return data

    async def write(self, data: bytes) -> None:
        if self.writer.is_closing():
            raise self._lost(ConnectionError())
        try:
            self.writer.write(data)
            self.sent += len(data)
            await self.writer.drain()
        except OSError as error:
            raise self._lost(error) from None

    def end_writing(self) -> None:
        with suppress(OSError):  # the peer has gone already, which the next read shows
            if self.writer.can_write_eof():
                self.writer.write_eof()

    def _parser_room(self) -> int:
        # h11 applies its limit only to a head that is still incomplete.
        if self.http.their_state is h11.SEND_BODY:
            return _READ_SIZE
        return self.MAX_HEAD + 1 - len(self.http.trailing_data[0])

    async def next_event(self, read_size: int = _READ_SIZE) -> object:
        try:
            return await super().next_event(read_size)
        except h11.RemoteProtocolError as error:
            if not self._to_session:
                raise HttpError(502, "the answer is cut short, or is not HTTP") from None
            if error.error_status_hint == 431:
                raise HttpError(431, f"the headers are over {self.MAX_HEAD >> 10} KiB") from None
            raise HttpError(400, "the request is cut short, or is not HTTP") from None

    async def send(self, *events: h11.Event) -> None:
        try:
            await super().send(*events)
        except h11.LocalProtocolError:
            raise HttpError(502, "the message cannot be passed on") from None

    def _lost(self, error: OSError) -> HttpError:
        return ClientLeftError() if self._to_session else HttpError(502, reason_of(error))
