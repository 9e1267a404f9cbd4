"""A small internet on the loopback device of a private network, with names, certificates and servers."""

import hashlib
import json
import os
import socket
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from fumehood.linux import libc
from tests.agents.offline import offline
from tests.machine import PATIENCE

CLONE_FS, CLONE_NEWNS = 0x200, 0x20000
# The proxy must take this one for public. Nothing that is sent to it leaves the private network.
PUBLIC = "11.22.33.44"
PRIVATE = "10.9.8.7"
NAMES = {
    "site.test": PUBLIC,
    "a.site.test": PUBLIC,
    "other.test": PUBLIC,
    "uncertified.test": PUBLIC,
    "private.test": PRIVATE,
    "link.test": "169.254.7.7",
    "loop.test": "127.0.0.1",
    "localhost": "127.0.0.1",
}


class _Site(SimpleHTTPRequestHandler):
    """Serves files, and beneath any path that ends so: /echo, /events, /moved and /socket."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self._note()
        name = self.path.partition("?")[0].rpartition("/")[2]
        getattr(self, f"_serve_{name}", super().do_GET)()

    def do_POST(self):
        self.do_GET()

    def _note(self):
        address = self.connection.getsockname()[0]
        self.server.world.requests.append(
            SimpleNamespace(path=self.path, headers=self.headers, address=address)
        )

    def _body(self):
        if self.headers["Transfer-Encoding"] is None:
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _start(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def _serve_echo(self):
        body = json.dumps(
            {"digest": hashlib.sha256(self._body()).hexdigest(), "headers": self.headers.items()}
        )
        self._start(200, Content_Length=len(body), X_Got=self.headers["Authorization"])
        self.wfile.write(body.encode())

    def _serve_events(self):
        self._start(200, Content_Type="text/event-stream", Connection="close")
        self.wfile.write(b"data: first\n\n")
        self.server.world.go_on.acquire(timeout=PATIENCE)
        with suppress(OSError):
            self.wfile.write(b"data: last\n\n")

    def _serve_moved(self):
        self._start(307, Location="https://other.test/echo", Content_Length=0)

    def _serve_socket(self):
        self._start(101, Connection="Upgrade", Upgrade=self.headers["Upgrade"])
        self.wfile.write(self.rfile.readline().upper())
        self.close_connection = True

    def do_CONNECT(self):
        """As a company's proxy, which alone knows that every name leads to this site."""
        self._note()
        with socket.create_connection((PUBLIC, int(self.path.rpartition(":")[2]))) as far:
            self._start(200)
            back = threading.Thread(target=_copy, args=(far, self.connection), daemon=True)
            back.start()
            _copy(self.connection, far)
            back.join()
        self.close_connection = True

    def log_message(self, *_):
        pass


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@contextmanager
def _private_hosts(file):
    original, folder = os.open("/proc/thread-self/ns/mnt", os.O_RDONLY), os.getcwd()
    try:
        libc.unshare(CLONE_NEWNS)
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        subprocess.run(["mount", "--bind", file, "/etc/hosts"], check=True)
        yield
    finally:
        libc.unshare(CLONE_FS)  # from the threads that were started meanwhile
        libc.setns(original, CLONE_NEWNS)
        os.close(original)
        os.chdir(folder)


def _certify(folder):
    names = "subjectAltName=DNS:site.test,DNS:other.test,DNS:inside.test"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=site.test"
    files = ("-keyout", folder / "key.pem", "-out", folder / "certificate.pem")
    subprocess.run([*request.split(), "-addext", names, *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "certificate.pem", folder / "key.pem")
    return context


@contextmanager
def web_world(folder):
    """The site is at ports 80, 443, 2375 and 3128 of every address. `requests` has all that reached it."""
    world = SimpleNamespace(
        requests=[],
        go_on=threading.Semaphore(0),
        files=folder / "site",
        certificate=folder / "certificate.pem",
    )
    world.files.mkdir()
    (world.files / "hello").write_text("hello\n")
    (folder / "hosts").write_text("".join(f"{address} {name}\n" for name, address in NAMES.items()))
    tls = _certify(folder)
    with offline(), _private_hosts(folder / "hosts"), ExitStack() as servers:
        for address in set(NAMES.values()) - {"127.0.0.1"}:
            subprocess.run(["ip", "address", "add", f"{address}/32", "dev", "lo"], check=True)
        for port in (80, 443, 2375, 3128):
            server = servers.enter_context(
                ThreadingHTTPServer(("", port), partial(_Site, directory=world.files))
            )
            server.world = world
            if port == 443:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            servers.callback(server.shutdown)
        yield world
