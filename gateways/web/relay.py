"""Passes one request and its answer, or a tunnel's bytes, as they come."""

import asyncio
from contextlib import suppress

import h11

from fumehood.gateways.web.masking import Mask
from fumehood.gateways.web.wire import ClientLeft, Failure, Wire

Headers = list[tuple[bytes, bytes]]
_Message = h11.Request | h11.Response | h11.InformationalResponse
_FRAMING = {b"content-length", b"transfer-encoding"}
_ONE_HOP = {
    *(b"connection", b"keep-alive", b"te", b"trailer", b"upgrade", b"host"),
    *(b"proxy-connection", b"proxy-authorization", b"proxy-authenticate"),
}
_WEBSOCKET = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]


def passed_headers(message: _Message) -> Headers:
    """Those for the next hop, without Host. Both ends must agree on where the body stops."""
    named = {
        word.strip().lower()
        for name, value in message.headers
        if name == b"connection"
        for word in value.split(b",")
    }
    dropped = _ONE_HOP | (named - _FRAMING)
    if any(name == b"transfer-encoding" for name, _ in message.headers):
        dropped.add(b"content-length")
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in dropped]


async def exchange(
    client: Wire, far: Wire, request: h11.Request, target: bytes, headers: Headers, mask: Mask
) -> None:
    """`far` serves this request alone, so that nothing unjudged can follow it there."""
    is_websocket = any(
        name == b"upgrade" and value.lower() == b"websocket" for name, value in request.headers
    )
    headers = headers + (_WEBSOCKET if is_websocket else [(b"Connection", b"close")])
    await far.send(h11.Request(method=request.method, target=target, headers=headers))
    # Side by side: a server may answer before the body is through, and a client may wait for 100 Continue.
    upload = asyncio.create_task(_pass_request_body(client, far))
    download = asyncio.create_task(_pass_answer(far, client, mask))
    try:
        await asyncio.wait((upload, download), return_when=asyncio.FIRST_COMPLETED)
        if not download.done():
            await upload
        await download
    finally:
        await _stop(upload, download)
    if client.http.our_state is h11.SWITCHED_PROTOCOL:
        await tunnel(client, far)


async def _pass_request_body(client: Wire, far: Wire) -> None:
    while True:
        event = await client.next_event()
        try:
            await far.send(event if isinstance(event, h11.Data) else h11.EndOfMessage())
        except Failure:
            return  # its answer may still say why it stopped reading
        if not isinstance(event, h11.Data):
            return


async def _pass_answer(far: Wire, client: Wire, mask: Mask) -> None:
    while isinstance(event := await far.next_event(), h11.Response | h11.InformationalResponse):
        headers = [(mask.whole(name), mask.whole(value)) for name, value in passed_headers(event)]
        headers += _WEBSOCKET if event.status_code == 101 else []
        if isinstance(event, h11.Response) or client.http.their_http_version == b"1.1":
            reason = mask.whole(event.reason)
            await client.send(type(event)(status_code=event.status_code, reason=reason, headers=headers))
        if event.status_code == 101:
            return
    while isinstance(event, h11.Data):
        if data := mask.piece(event.data):
            await client.send(h11.Data(data))
        event = await far.next_event()
    if rest := mask.rest():
        await client.send(h11.Data(rest))
    await client.send(h11.EndOfMessage())


async def tunnel(client: Wire, far: Wire) -> None:
    """Each direction ends by itself, so a half-closed connection still gets its answer."""
    directions = asyncio.create_task(_copy(client, far)), asyncio.create_task(_copy(far, client))
    try:
        # Clients and servers often reset a connection that they have finished with.
        with suppress(ClientLeft):
            await asyncio.gather(*directions)
    except Failure:
        if not (client.reader.at_eof() or far.reader.at_eof()):
            raise
    finally:
        await _stop(*directions)


async def _copy(source: Wire, sink: Wire) -> None:
    if early := source.http.trailing_data[0]:
        await sink.write(early)
    while data := await source.read():
        await sink.write(data)
    sink.end_writing()


async def _stop(*tasks: asyncio.Task[None]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
