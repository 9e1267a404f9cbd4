"""Opens connections to the outside: straight to an address, or through the caller's proxy."""

import asyncio
import encodings.idna  # noqa: F401 (the resolver and TLS load it late, when Python's files may be out of reach)
import socket
import ssl
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import h11

from fumehood.gateways.link import Link
from fumehood.gateways.web.outer_proxy import OuterProxy, has_tls_proxy
from fumehood.gateways.web.wire import Failure, Wire, reason_of
from fumehood.policy.credentials import is_loopback
from fumehood.policy.hosts import Address, Host, address_of

_PATIENCE = 30.0
_HEAD_START = 0.25  # of one address over the next, so that a dead IPv6 route costs little


class Dialler:
    def __init__(self, link: Link, *, needs_tls: bool = False) -> None:
        self._link, environment = link, link.environment
        # Read at the start and never again, since the session may be able to write those files.
        self._trust = _read_trust(environment) if needs_tls or has_tls_proxy(environment) else None
        # Not the loop's own threads: it would wait for a stuck look-up at the session's end.
        self._resolvers = ThreadPoolExecutor(32)

    async def resolve(self, name: str, patience: float = _PATIENCE) -> list[Address]:
        if address := address_of(name):
            return [address]
        try:
            async with asyncio.timeout(patience):
                found = await asyncio.get_running_loop().run_in_executor(
                    self._resolvers, socket.getaddrinfo, name, None, 0, socket.SOCK_STREAM
                )
        except OSError as error:
            raise Failure(502, reason_of(error)) from None
        return list(dict.fromkeys(filter(None, (address_of(str(each[4][0])) for each in found))))

    async def connect(self, addresses: Sequence[Address], port: int) -> Wire:
        try:
            async with asyncio.timeout(_PATIENCE):
                connection = await _first_to_answer(addresses, port)
            return Wire(*await asyncio.open_connection(sock=connection), to_session=False)
        except OSError as error:
            raise Failure(504 if isinstance(error, TimeoutError) else 502, reason_of(error)) from None

    def keep_from_session(self, wire: Wire, port: int) -> None:
        """Before a secret goes out in the clear. The session can take a port that its server has left."""
        near, far = (wire.writer.get_extra_info(end) for end in ("sockname", "peername"))
        if near and far and near[0] != far[0] and not is_loopback(far[0]):
            return
        try:
            if not self._link.is_sessions_port(port):
                return
            reason = f"the session itself listens on port {port}"
        except OSError:
            reason = f"cannot tell who listens on port {port}"
        wire.writer.close()
        raise Failure(502, reason)

    async def secure(self, wire: Wire, name: str) -> None:
        try:
            if self._trust is None:
                raise Failure(502, "the caller's SSL_CERT_FILE cannot be read as certificates")
            await wire.writer.start_tls(self._trust, server_hostname=name, ssl_handshake_timeout=_PATIENCE)
        except BaseException as error:
            wire.writer.close()
            if isinstance(error, OSError):
                raise Failure(502, reason_of(error)) from None
            raise

    async def connect_to_proxy(self, proxy: OuterProxy) -> Wire:
        try:
            wire = await self.connect(await self.resolve(proxy.name), proxy.port)
            if proxy.is_tls:
                await self.secure(wire, proxy.name)
            elif proxy.headers:
                self.keep_from_session(wire, proxy.port)
        except Failure as failure:
            raise Failure(failure.status, f"the caller's proxy: {failure.reason}") from None
        return wire

    async def tunnel_through(self, proxy: OuterProxy, host: Host) -> Wire:
        wire = await self.connect_to_proxy(proxy)
        try:
            async with asyncio.timeout(_PATIENCE):
                await _ask_for_tunnel(wire, proxy, str(host).encode())
        except BaseException as error:
            wire.writer.close()
            if isinstance(error, TimeoutError):
                raise Failure(504, "the caller's proxy: timed out") from None
            raise
        return Wire(wire.reader, wire.writer, to_session=False)


def _read_trust(environment: Mapping[str, str]) -> ssl.SSLContext | None:
    file, folder = (environment.get(name) or None for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"))
    try:
        context = ssl.create_default_context(cafile=file, capath=folder)
    except OSError:
        return None
    if extra := environment.get("NODE_EXTRA_CA_CERTS"):
        with suppress(OSError):  # as in Node
            context.load_verify_locations(extra)
    return context


async def _ask_for_tunnel(wire: Wire, proxy: OuterProxy, target: bytes) -> None:
    await wire.send(h11.Request(method="CONNECT", target=target, headers=[(b"Host", target), *proxy.headers]))
    await wire.send(h11.EndOfMessage())
    # Byte by byte, since what follows the answer belongs to the tunnel.
    while not isinstance(answer := await wire.next_event(piece=1), h11.Response):
        if not isinstance(answer, h11.InformationalResponse):
            raise Failure(502, "the caller's proxy gave no answer")
    if answer.status_code >= 300:
        raise Failure(502, f"the caller's proxy answered {answer.status_code}")


async def _first_to_answer(addresses: Sequence[Address], port: int) -> socket.socket:
    waiting, attempts = list(addresses), set[asyncio.Task[socket.socket]]()
    error: BaseException = ConnectionError()
    try:
        while waiting or attempts:
            if waiting:
                attempts.add(asyncio.create_task(_attempt(waiting.pop(0), port)))
            patience = _HEAD_START if waiting else None
            done, _ = await asyncio.wait(attempts, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            for attempt in done:
                attempts.remove(attempt)
                if not (failure := attempt.exception()):
                    return attempt.result()
                error = failure
        raise error
    finally:
        for attempt in attempts:
            if not attempt.cancel() and not attempt.exception():
                attempt.result().close()


async def _attempt(address: Address, port: int) -> socket.socket:
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    connection = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        connection.setblocking(False)
        await asyncio.get_running_loop().sock_connect(connection, (str(address), port))
    except BaseException:
        connection.close()
        raise
    return connection
