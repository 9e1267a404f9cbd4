"""One side of a relayed connection: HTTP/1.1 messages, or plain bytes."""

import asyncio
import os
import socket
import ssl

import h11

MAX_HEAD = 64 << 10
_PIECE = 256 << 10


class Failure(Exception):
    """Gets an answer of ours. Its text goes to the session and the log, so it quotes no header."""

    def __init__(self, status: int, reason: str, hint: str = "") -> None:
        super().__init__(reason)
        self.status, self.reason, self.hint = status, reason, hint


class ClientLeft(Failure):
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


class Wire:
    """Raises nothing but Failure: h11's own errors quote headers, and one of those may be a key."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, to_session: bool
    ) -> None:
        self.reader, self.writer = reader, writer
        self._to_session = to_session
        self.http = h11.Connection(h11.SERVER if to_session else h11.CLIENT, MAX_HEAD)
        self.sent = self.received = 0

    async def read(self, at_most: int = _PIECE) -> bytes:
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
        try:
            if self.writer.can_write_eof():
                self.writer.write_eof()
        except OSError:
            pass  # it has gone already, which the next read shows

    async def next_event(self, piece: int = _PIECE) -> object:
        try:
            while (event := self.http.next_event()) is h11.NEED_DATA:
                is_in_body = self.http.their_state is h11.SEND_BODY
                room = piece if is_in_body else MAX_HEAD + 1 - len(self.http.trailing_data[0])
                self.http.receive_data(await self.read(min(room, piece)))
        except h11.RemoteProtocolError as error:
            if not self._to_session:
                raise Failure(502, "the answer is cut short, or is not HTTP") from None
            if error.error_status_hint == 431:
                raise Failure(431, f"the headers are over {MAX_HEAD >> 10} KiB") from None
            raise Failure(400, "the request is cut short, or is not HTTP") from None
        return event

    async def send(self, event: h11.Event) -> None:
        try:
            data = self.http.send(event)
        except h11.LocalProtocolError:
            raise Failure(502, "the message cannot be passed on") from None
        if data:
            await self.write(data)

    def _lost(self, error: OSError) -> Failure:
        return ClientLeft() if self._to_session else Failure(502, reason_of(error))
