"""Streams one request and its answer, or a tunnel's bytes, between the session and a remote server."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import h11

from fumehood.gateways.http import (
    ClientLeftError,
    Headers,
    HttpError,
    ResponseHead,
    StreamConnection,
    headers_except,
)
from fumehood.gateways.tasks import cancel_and_wait

MIN_KEY = 16  # a shorter one may be an ordinary word of the answer
_FRAMING = {b"content-length", b"transfer-encoding"}
_HOP_BY_HOP = {
    *(b"connection", b"keep-alive", b"te", b"trailer", b"upgrade", b"host"),
    *(b"proxy-connection", b"proxy-authorization", b"proxy-authenticate"),
}
_WEBSOCKET = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]


class Mask:
    """Blanks a key in an answer: some servers repeat what they were sent.

    Keeps lengths as they are, and holds back only an ending that could be the key's start.
    """

    def __init__(self, key: bytes = b"") -> None:
        self._key = key if len(key) >= MIN_KEY else b""
        self._held = b""

    def whole(self, text: bytes) -> bytes:
        return text.replace(self._key, b"*" * len(self._key)) if self._key else text

    def piece(self, data: bytes) -> bytes:
        if not self._key:
            return data
        data = self.whole(self._held + data)
        starts = range(max(0, len(data) - len(self._key) + 1), len(data))
        cut = next((start for start in starts if self._key.startswith(data[start:])), len(data))
        self._held = data[cut:]
        return data[:cut]

    def rest(self) -> bytes:
        return self._held


def forwarded_headers(message: h11.Request | ResponseHead) -> Headers:
    """Those for the next hop, without Host. Both ends must agree on where the body stops."""
    named = {
        word.strip().lower()
        for name, value in message.headers
        if name == b"connection"
        for word in value.split(b",")
    }
    dropped = _HOP_BY_HOP | (named - _FRAMING)
    if any(name == b"transfer-encoding" for name, _ in message.headers):
        dropped.add(b"content-length")
    return headers_except(message, dropped)


async def exchange(
    client: StreamConnection,
    remote: StreamConnection,
    request: h11.Request,
    target: bytes,
    headers: Headers,
    mask: Mask,
) -> None:
    """`remote` serves this request alone, so that nothing unjudged can follow it there."""
    is_websocket = any(
        name == b"upgrade" and value.lower() == b"websocket" for name, value in request.headers
    )
    headers = headers + (_WEBSOCKET if is_websocket else [(b"Connection", b"close")])
    await remote.send(h11.Request(method=request.method, target=target, headers=headers))
    # Side by side: a server may answer before the body is through, and a client may wait for 100 Continue.
    upload = asyncio.create_task(_pass_request_body(client, remote))
    download = asyncio.create_task(_pass_answer(remote, client, mask))
    try:
        await asyncio.wait((upload, download), return_when=asyncio.FIRST_COMPLETED)
        if not download.done():
            await upload
        await download
    finally:
        await cancel_and_wait(upload, download)
    if client.http.our_state is h11.SWITCHED_PROTOCOL:
        await tunnel(client, remote)


async def _pass_request_body(client: StreamConnection, remote: StreamConnection) -> None:
    while True:
        event = await client.next_event()
        try:
            await remote.send(event if isinstance(event, h11.Data) else h11.EndOfMessage())
        except HttpError:
            return  # its answer may still say why it stopped reading
        if not isinstance(event, h11.Data):
            return


async def _pass_answer(remote: StreamConnection, client: StreamConnection, mask: Mask) -> None:
    while isinstance(event := await remote.next_event(), ResponseHead):
        headers = [(mask.whole(name), mask.whole(value)) for name, value in forwarded_headers(event)]
        headers += _WEBSOCKET if event.status_code == 101 else []
        if isinstance(event, h11.Response) or client.http.their_http_version == b"1.1":
            reason = mask.whole(event.reason)
            await client.send(type(event)(status_code=event.status_code, reason=reason, headers=headers))
        if event.status_code == 101:
            return
    while isinstance(event, h11.Data):
        if data := mask.piece(event.data):
            await client.send(h11.Data(data))
        event = await remote.next_event()
    if rest := mask.rest():
        await client.send(h11.Data(rest))
    await client.send(h11.EndOfMessage())


async def tunnel(
    client: StreamConnection, remote: StreamConnection, opening: Callable[[], Awaitable[bytes]] | None = None
) -> None:
    """Each direction ends by itself, so a half-closed connection still gets its answer.

    `opening` reads and judges the client's first bytes. The server may speak meanwhile.
    """

    async def upload() -> None:
        await client.copy_raw_to(remote, await opening() if opening else b"")

    directions = (asyncio.create_task(upload()), asyncio.create_task(remote.copy_raw_to(client)))
    try:
        # Clients and servers often reset a connection that they have finished with.
        with suppress(ClientLeftError):
            await asyncio.gather(*directions)
    except HttpError as error:
        if error.status == 403 or not (client.reader.at_eof() or remote.reader.at_eof()):
            raise
    finally:
        await cancel_and_wait(*directions)
