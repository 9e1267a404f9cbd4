"""Serves the series over HTTP. No client can make another wait for more than a scrape or two."""

import argparse
import errno
import gzip
import io
import re
import signal
import socket
import socketserver
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import TYPE_CHECKING, Any, NamedTuple

from prometheus_client.exposition import choose_encoder, gzip_accepted
from prometheus_client.registry import Collector

from fumehood.base.errors import FumehoodError, explain

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAX_CONNECTIONS = 128
_CONNECTION_SECONDS = 10
_MAX_REQUEST_BYTES = 32 << 10
_POLL_SECONDS = 0.2
_PLAIN = "text/plain; charset=utf-8"
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^\[\]\s]+)\]|(?P<host>[\w.-]*))(?::(?P<port>\d{1,5}))?", re.ASCII)


class Address(NamedTuple):
    host: str = "127.0.0.1"
    port: int = 9876

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def listen_address(text: str) -> Address:
    """With no host it is loopback, and not every interface as in other exporters."""
    found, default = _ADDRESS.fullmatch(f":{text}" if text.isdecimal() else text), Address()
    if not found or int(found["port"] or 0) > 0xFFFF:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not HOST:PORT, [IPV6]:PORT, a host, or a port up to 65535"
        )
    return Address(found["ipv6"] or found["host"] or default.host, int(found["port"] or default.port))


class _Scrapes:
    """Requests that arrive during one reading share the next. None is stale, and a flood makes no queue."""

    def __init__(self, read: Callable[[], Collector]) -> None:
        self._read = read
        self._lock = threading.Lock()
        self._latest: tuple[float, Collector] | None = None
        self._bodies: dict[tuple[str, bool], bytes] = {}

    def answer(self, accept: str, is_zipped: bool) -> tuple[str, bytes]:
        asked_at = time.monotonic()
        try:
            encode, content_type = choose_encoder(accept)
        except (ValueError, TypeError):
            encode, content_type = choose_encoder("")
        with self._lock:
            if not self._latest or self._latest[0] <= asked_at:
                self._latest, self._bodies = (time.monotonic(), self._read()), {}
            if (form := (content_type, is_zipped)) not in self._bodies:
                body = encode(self._latest[1])
                self._bodies[form] = gzip.compress(body, compresslevel=1) if is_zipped else body
            return content_type, self._bodies[form]


class _Head(io.RawIOBase):
    """What a client sends, up to a limit."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._room = _MAX_REQUEST_BYTES

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if not self._room:
            raise ConnectionAbortedError
        size = self._connection.recv_into(buffer, min(len(memoryview(buffer)), self._room))
        self._room -= size
        return size


class _Handler(BaseHTTPRequestHandler):
    server: "_Server"

    def setup(self) -> None:
        super().setup()
        self.rfile.close()
        self.rfile = io.BufferedReader(_Head(self.connection))

    def version_string(self) -> str:
        return "fumehood"

    def log_message(self, format: str, *arguments: object) -> None:
        """A client must not be able to fill the journal."""

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path != "/metrics":
            status = HTTPStatus.OK if path == "/" else HTTPStatus.NOT_FOUND
            return self._reply(status, _PLAIN, b"Fumehood's metrics are at /metrics.\n")
        is_zipped = gzip_accepted(self.headers.get("Accept-Encoding", ""))
        self.server.note_request(self.connection)
        try:
            content_type, body = self.server.scrapes.answer(self.headers.get("Accept", ""), is_zipped)
        except Exception as error:
            # Zeros would look like counters that were reset.
            return self._reply(HTTPStatus.INTERNAL_SERVER_ERROR, _PLAIN, explain(error).lines().encode())
        return self._reply(HTTPStatus.OK, content_type, body, is_zipped)

    do_HEAD = do_GET

    def _reply(self, status: HTTPStatus, content_type: str, body: bytes, is_zipped: bool = False) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        if is_zipped:
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class _Server(socketserver.ThreadingTCPServer):
    """A thread for each connection. They are few and short-lived, since the oldest make way."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, address: Address, scrapes: _Scrapes) -> None:
        self.scrapes = scrapes
        self._lock = threading.Lock()
        self._deadlines: dict[socket.socket, float] = {}
        self._asking: set[socket.socket] = set()
        self.address_family, *_, place = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
        super().__init__(place, _Handler)  # type: ignore[arg-type]

    def note_request(self, connection: socket.socket) -> None:
        with self._lock:
            self._asking.add(connection)

    def _cut(self, connection: socket.socket) -> None:
        del self._deadlines[connection]
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

    def process_request(self, request: Any, client_address: Any) -> None:
        with self._lock:
            if len(self._deadlines) >= MAX_CONNECTIONS:
                # The oldest of the larger kind: silent clients cannot push out a scrape, nor the reverse.
                asking = [each for each in self._deadlines if each in self._asking]
                silent = [each for each in self._deadlines if each not in self._asking]
                self._cut(max(silent, asking, key=len)[0])
            self._deadlines[request] = time.monotonic() + _CONNECTION_SECONDS
        super().process_request(request, client_address)

    def service_actions(self) -> None:
        moment = time.monotonic()
        with self._lock:
            for connection in [each for each, deadline in self._deadlines.items() if deadline < moment]:
                self._cut(connection)

    def shutdown_request(self, request: Any) -> None:
        with self._lock:
            self._deadlines.pop(request, None)
            self._asking.discard(request)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """What goes wrong with a connection is its client's affair."""


def _bind(address: Address, scrapes: _Scrapes) -> _Server:
    try:
        return _Server(address, scrapes)
    except UnicodeError:
        cause, number = "that is no host name", None
    except OSError as error:
        cause, number = error.strerror or str(error), error.errno
    if number == errno.EADDRINUSE:
        raise FumehoodError(
            f"cannot listen on {address}: the port is already in use",
            f"See who has it with `ss -ltnp sport = :{address.port}`, or give --listen another port.",
        )
    fix = "a port above 1023" if number == errno.EACCES else f"an address of this host, such as {Address()}"
    raise FumehoodError(f"cannot listen on {address}: {cause}", f"Give --listen {fix}.")


def serve(address: Address, read: Callable[[], Collector], note: str) -> None:
    """Returns on SIGTERM or SIGINT. `note` is printed once the port is taken."""
    endings = {signal.SIGTERM, signal.SIGINT}
    signal.pthread_sigmask(signal.SIG_BLOCK, endings)
    with _bind(address, _Scrapes(read)) as server:
        threading.Thread(target=server.serve_forever, args=[_POLL_SECONDS], daemon=True).start()
        bound = Address(*server.socket.getsockname()[:2])
        print(f"{note}fumehood: serving http://{bound}/metrics", file=sys.stderr, flush=True)
        signal.sigwait(endings)
        server.shutdown()
