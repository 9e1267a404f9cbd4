"""Opens connections to the outside: straight to an address, or through the caller's proxy."""

import asyncio
import encodings.idna  # noqa: F401 (the resolver and TLS load it late, when Python's files may be out of reach)
import socket
import ssl
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import h11

from fumehood.gateways.http import HttpError, StreamConnection, reason_of
from fumehood.gateways.link import Link
from fumehood.gateways.variables import has_tls_proxy
from fumehood.gateways.web.parent_proxy import ParentProxy
from fumehood.linux.sock_diag import SocketMaker
from fumehood.policy.hosts import Address, Host, address_of, is_loopback

_TIMEOUT_SECONDS = 30.0
_STAGGER_SECONDS = 0.25  # between one address and the next, so that a dead IPv6 route costs little


class Dialler:
    def __init__(self, link: Link, *, needs_tls: bool = False) -> None:
        self._link, environment = link, link.environment
        # Read at the start and never again, since the session may be able to write those files.
        self._tls_context = (
            _load_tls_context(environment) if needs_tls or has_tls_proxy(environment) else None
        )
        # Not the loop's own threads: it would wait for a stuck look-up at the session's end.
        self._resolvers = ThreadPoolExecutor(32)

    async def resolve(self, name: str, timeout: float = _TIMEOUT_SECONDS) -> list[Address]:
        if address := address_of(name):
            return [address]
        try:
            async with asyncio.timeout(timeout):
                found = await asyncio.get_running_loop().run_in_executor(
                    self._resolvers, socket.getaddrinfo, name, None, 0, socket.SOCK_STREAM
                )
        except OSError as error:
            raise HttpError(502, reason_of(error)) from None
        return list(dict.fromkeys(filter(None, (address_of(str(each[4][0])) for each in found))))

    def refuse_session_listener(self, remote: StreamConnection, port: int) -> None:
        """Before a secret goes out in the clear. The session can take a port that its server has left."""
        ours, theirs = (remote.writer.get_extra_info(end) for end in ("sockname", "peername"))
        if ours and theirs and ours[0] != theirs[0] and not is_loopback(theirs[0]):
            return
        try:
            if not self._link.is_sessions_port(port):
                return
            reason = f"the session itself listens on port {port}"
        except OSError:
            reason = f"cannot tell who listens on port {port}"
        remote.writer.close()
        raise HttpError(502, reason)

    async def start_tls(self, remote: StreamConnection, name: str) -> None:
        try:
            if self._tls_context is None:
                raise HttpError(502, "the caller's SSL_CERT_FILE cannot be read as certificates")
            await remote.writer.start_tls(
                self._tls_context, server_hostname=name, ssl_handshake_timeout=_TIMEOUT_SECONDS
            )
        except BaseException as error:
            remote.writer.close()
            if isinstance(error, OSError):
                raise HttpError(502, reason_of(error)) from None
            raise

    async def connect_to_proxy(self, proxy: ParentProxy) -> StreamConnection:
        try:
            remote = await connect(await self.resolve(proxy.name), proxy.port)
            if proxy.is_tls:
                await self.start_tls(remote, proxy.name)
            elif proxy.headers:
                self.refuse_session_listener(remote, proxy.port)
        except HttpError as error:
            raise HttpError(error.status, f"the caller's proxy: {error.reason}") from None
        return remote

    async def tunnel_through(self, proxy: ParentProxy, host: Host) -> StreamConnection:
        remote = await self.connect_to_proxy(proxy)
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await _ask_for_tunnel(remote, proxy, str(host).encode())
        except BaseException as error:
            remote.writer.close()
            if isinstance(error, TimeoutError):
                raise HttpError(504, "the caller's proxy: timed out") from None
            raise
        return StreamConnection(remote.reader, remote.writer, to_session=False)


async def connect(
    addresses: Sequence[Address], port: int, make: SocketMaker = socket.socket
) -> StreamConnection:
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            connection = await _first_to_connect(addresses, port, make)
        return StreamConnection(*await asyncio.open_connection(sock=connection), to_session=False)
    except OSError as error:
        raise HttpError(504 if isinstance(error, TimeoutError) else 502, reason_of(error)) from None


def _load_tls_context(environment: Mapping[str, str]) -> ssl.SSLContext | None:
    file, folder = (environment.get(name) or None for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"))
    try:
        context = ssl.create_default_context(cafile=file, capath=folder)
    except OSError:
        return None
    # As before Python 3.13, whose strict checks refuse many a company's own CA.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if extra := environment.get("NODE_EXTRA_CA_CERTS"):
        with suppress(OSError):  # as in Node
            context.load_verify_locations(extra)
    return context


async def _ask_for_tunnel(remote: StreamConnection, proxy: ParentProxy, target: bytes) -> None:
    await remote.send(
        h11.Request(method="CONNECT", target=target, headers=[(b"Host", target), *proxy.headers])
    )
    await remote.send(h11.EndOfMessage())
    # Byte by byte, since what follows the answer belongs to the tunnel.
    while not isinstance(answer := await remote.next_event(read_size=1), h11.Response):
        if not isinstance(answer, h11.InformationalResponse):
            raise HttpError(502, "the caller's proxy gave no answer")
    if answer.status_code >= 300:
        raise HttpError(502, f"the caller's proxy answered {answer.status_code}")


async def _first_to_connect(addresses: Sequence[Address], port: int, make: SocketMaker) -> socket.socket:
    waiting, attempts = list(addresses), set[asyncio.Task[socket.socket]]()
    error: BaseException = ConnectionError()
    try:
        while waiting or attempts:
            if waiting:
                attempts.add(asyncio.create_task(_attempt(waiting.pop(0), port, make)))
            timeout = _STAGGER_SECONDS if waiting else None
            done, _ = await asyncio.wait(attempts, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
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


async def _attempt(address: Address, port: int, make: SocketMaker) -> socket.socket:
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    connection = make(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        connection.setblocking(False)
        await asyncio.get_running_loop().sock_connect(connection, (str(address), port))
    except BaseException:
        connection.close()
        raise
    return connection
