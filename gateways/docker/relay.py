"""Carries a judged call to the engine, and its answer back."""

import asyncio
from contextlib import suppress

import h11

from fumehood.gateways.docker.answers import parse_answer
from fumehood.gateways.docker.calls import FRAMING, Call
from fumehood.gateways.docker.documents import MAX_DOCUMENT, decode, encode, malformed
from fumehood.gateways.docker.engine import MAX_ANSWER
from fumehood.gateways.docker.review import OnSuccess
from fumehood.gateways.docker.routes import Route
from fumehood.gateways.http import Headers, ResponseHead, SocketConnection, headers_except
from fumehood.gateways.tasks import in_background

_FORMS = (b"application/x-www-form-urlencoded", b"multipart/")
_RAW_STREAMS = (b"application/vnd.docker.raw-stream", b"application/vnd.docker.multiplexed-stream")


async def read_document(client: SocketConnection, call: Call, route: Route) -> None:
    """Reads the whole body into `call`, unless it is a stream."""
    if route.body == "stream":
        return
    await client.continue_if_expected()
    call.document = decode(await client.read_body(MAX_DOCUMENT))
    if call.document and route.body == "none":
        # Old engines take a whole HostConfig at a start.
        raise malformed("this endpoint takes no body")


def _request(call: Call, route: Route) -> tuple[h11.Request, bytes]:
    """The engine reads parameters from a body that is called a form, so none is."""
    body = encode(call.document) if route.body == "json" else b""
    framing: Headers = [(b"connection", b"close")]
    if route.hijacks and (protocol := call.header(b"upgrade")):
        framing = [(b"connection", b"Upgrade"), (b"upgrade", protocol)]
    if route.body == "stream":
        kind = call.header(b"content-type")
        is_kept = kind and kind.isascii() and not kind.lower().startswith(_FORMS)
        framing.append((b"content-type", kind if is_kept else b"application/octet-stream"))
        if call.header(b"transfer-encoding"):
            framing.append((b"transfer-encoding", b"chunked"))
        else:
            framing.append((b"content-length", call.header(b"content-length") or b"0"))
    elif body or call.method == "POST":
        framing += [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    return call.request(framing), body


def _is_hijacked(head: ResponseHead) -> bool:
    """Without an Upgrade header the engine says 200, and gives the stream no framing."""
    headers = dict(head.headers)
    is_framed = b"content-length" in headers or b"transfer-encoding" in headers
    is_raw = head.status_code == 200 and headers.get(b"content-type") in _RAW_STREAMS and not is_framed
    return head.status_code == 101 or is_raw


def _for_client(head: ResponseHead) -> h11.Response:
    return h11.Response(
        status_code=head.status_code, reason=head.reason, headers=headers_except(head, FRAMING)
    )


async def _pump(source: SocketConnection, sink: SocketConnection) -> None:
    """Lasts until the source is gone: after a half-close it still waits for output."""
    with suppress(OSError):
        await source.copy_raw_to(sink)
    await source.wait_for_hang_up()


async def _splice(client: SocketConnection, engine: SocketConnection, head: ResponseHead) -> None:
    lines = [b"HTTP/1.1 %d %s" % (head.status_code, head.reason), *map(b": ".join, head.headers.raw_items())]
    await client.write(b"\r\n".join(lines) + b"\r\n\r\n")

    async with (
        in_background(_pump(client, engine)) as inward,
        in_background(_pump(engine, client)) as outward,
    ):
        await asyncio.wait((inward, outward), return_when=asyncio.FIRST_COMPLETED)


async def _upload(client: SocketConnection, engine: SocketConnection) -> None:
    try:
        await client.copy_body_to(engine)
    except h11.RemoteProtocolError:
        engine.abort()


async def _pass_response(
    client: SocketConnection, engine: SocketConnection, head: ResponseHead | None = None
) -> None:
    await client.send(_for_client(head or await engine.read_response_head()))
    await engine.copy_body_to(client)


async def relay(client: SocketConnection, engine: SocketConnection, call: Call, route: Route) -> bool:
    """True if the connection was taken over, and holds no more HTTP."""
    request, body = _request(call, route)
    if route.body == "stream":
        await client.continue_if_expected()
        await engine.send(request)
        # The engine may answer before it has read everything.
        async with in_background(_upload(client, engine)):
            await client.while_connected(_pass_response(client, engine))
        return False
    await engine.send(request, h11.Data(data=body), h11.EndOfMessage())
    head = await client.while_connected(engine.read_response_head())
    if route.hijacks and _is_hijacked(head):
        with suppress(OSError):
            await _splice(client, engine, head)
        return True
    await client.while_connected(_pass_response(client, engine, head))
    return False


async def exchange(
    engine: SocketConnection, call: Call, route: Route, on_success: OnSuccess
) -> list[h11.Event]:
    """For a call that makes or removes something: that is recorded, whether or not the client stays."""
    request, body = _request(call, route)
    await engine.send(request, h11.Data(data=body), h11.EndOfMessage())
    head = await engine.read_response_head()
    answer = await engine.read_body(MAX_ANSWER)
    if head.status_code < 300:
        await on_success(parse_answer(answer))
    return [_for_client(head), h11.Data(data=answer), h11.EndOfMessage()]
