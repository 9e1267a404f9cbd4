"""Carries a judged call to the engine, and its answer back."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import h11

from fumehood.base.text import Json
from fumehood.gateways.docker.calls import FRAMING, Call, Headers
from fumehood.gateways.docker.documents import MAX_DOCUMENT, decode, encode, malformed
from fumehood.gateways.docker.engine import MAX_ANSWER, object_in, response_on
from fumehood.gateways.docker.routes import Route
from fumehood.gateways.docker.wire import Wire, alongside

_FORMS = (b"application/x-www-form-urlencoded", b"multipart/")
_RAW_STREAMS = (b"application/vnd.docker.raw-stream", b"application/vnd.docker.multiplexed-stream")

Head = h11.Response | h11.InformationalResponse


async def take_body(client: Wire, call: Call, route: Route) -> None:
    """Reads all of it, unless it is a stream."""
    if route.body == "stream":
        return
    await client.invite_body()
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


def _is_hijacked(head: Head) -> bool:
    """Without an Upgrade header the engine says 200, and gives the stream no framing."""
    headers = dict(head.headers)
    is_framed = b"content-length" in headers or b"transfer-encoding" in headers
    is_raw = head.status_code == 200 and headers.get(b"content-type") in _RAW_STREAMS and not is_framed
    return head.status_code == 101 or is_raw


def _for_client(head: Head) -> h11.Response:
    headers = [(name, value) for name, value in head.headers.raw_items() if name.lower() not in FRAMING]
    return h11.Response(status_code=head.status_code, reason=head.reason, headers=headers)


async def _splice(client: Wire, engine: Wire, head: Head) -> None:
    lines = [b"HTTP/1.1 %d %s" % (head.status_code, head.reason), *map(b": ".join, head.headers.raw_items())]
    await client.write(b"\r\n".join(lines) + b"\r\n\r\n")

    async def pass_input() -> None:
        with suppress(OSError):
            await client.pass_raw(engine)
        await client.hang_up()

    async def pass_output() -> None:
        with suppress(OSError):
            await engine.pass_raw(client)
        await engine.hang_up()

    async with alongside(pass_input()) as inward, alongside(pass_output()) as outward:
        await asyncio.wait((inward, outward), return_when=asyncio.FIRST_COMPLETED)


async def _upload(client: Wire, engine: Wire) -> None:
    try:
        await client.pass_body(engine)
    except h11.RemoteProtocolError:
        engine.abort()


async def _pass_response(client: Wire, engine: Wire, head: Head | None = None) -> None:
    await client.send(_for_client(head or await response_on(engine)))
    await engine.pass_body(client)


async def relay(client: Wire, engine: Wire, call: Call, route: Route) -> bool:
    """True if the connection was taken over, and holds no more HTTP."""
    request, body = _request(call, route)
    if route.body == "stream":
        await client.invite_body()
        await engine.send(request)
        # The engine may answer before it has read everything.
        async with alongside(_upload(client, engine)):
            await client.while_connected(_pass_response(client, engine))
        return False
    await engine.send(request, h11.Data(data=body), h11.EndOfMessage())
    head = await client.while_connected(response_on(engine))
    if route.hijacks and _is_hijacked(head):
        with suppress(OSError):
            await _splice(client, engine, head)
        return True
    await client.while_connected(_pass_response(client, engine, head))
    return False


async def exchange(
    engine: Wire, call: Call, route: Route, on_success: Callable[[Json], Awaitable[None]]
) -> list[h11.Event]:
    """For a call that makes or removes something: that is noted, whether or not the client stays."""
    request, body = _request(call, route)
    await engine.send(request, h11.Data(data=body), h11.EndOfMessage())
    head = await response_on(engine)
    answer = await engine.read_body(MAX_ANSWER)
    if head.status_code < 300:
        await on_success(object_in(answer))
    return [_for_client(head), h11.Data(data=answer), h11.EndOfMessage()]
