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
from socketserver import TCPServer
from types import SimpleNamespace

from fumehood.linux import libc
from tests.agents.offline import offline
from tests.gateways.name_server import name_server
from tests.machine import PATIENCE

CLONE_FS, CLONE_NEWNS = 0x200, 0x20000
# The proxy must take this one for public. Nothing that is sent to it leaves the private network.
PUBLIC, PUBLIC6 = "11.22.33.44", "2a00:1122::44"
NAME_SERVER = "127.0.0.53"  # as on a desktop with systemd-resolved
PRIVATE = "10.9.8.7"
NAMES = {
    "site.test": PUBLIC,
    "a.site.test": PUBLIC,
    "other.test": PUBLIC,
    "uncertified.test": PUBLIC,
    "private.test": PRIVATE,
    "link.test": "169.254.7.7",
    "loop.test": "127.0.0.1",
    "six.test": PUBLIC6,
    "db.corp.test": PUBLIC,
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
        address = self.connection.getsockname()[0].removeprefix("::ffff:")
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


class _Server(ThreadingHTTPServer):
    """For IPv4 too."""

    address_family = socket.AF_INET6
    request_queue_size = 128

    def server_bind(self):
        TCPServer.server_bind(self)  # HTTPServer's would look its own name up

    def process_request(self, request, address):
        self.world.connections.append(request.getsockname()[1])
        super().process_request(request, address)

    def handle_error(self, *_):
        pass  # a client that is refused breaks off


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@contextmanager
def _private_settings(folder):
    settings = {
        "hosts": "127.0.0.1 localhost\n::1 localhost\n",
        "resolv.conf": f"nameserver {NAME_SERVER}\nsearch corp.test\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    }
    original, here = os.open("/proc/thread-self/ns/mnt", os.O_RDONLY), os.getcwd()
    try:
        libc.unshare(CLONE_NEWNS)
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        for name, text in settings.items():
            (folder / name).write_text(text)
            subprocess.run(["mount", "--bind", folder / name, f"/etc/{name}"], check=True)
        yield
    finally:
        libc.unshare(CLONE_FS)  # from the threads that were started meanwhile
        libc.setns(original, CLONE_NEWNS)
        os.close(original)
        os.chdir(here)


def _certify(folder):
    names = "subjectAltName=DNS:site.test,DNS:other.test,DNS:inside.test,DNS:six.test"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=site.test"
    files = ("-keyout", folder / "key.pem", "-out", folder / "certificate.pem")
    subprocess.run([*request.split(), "-addext", names, *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "certificate.pem", folder / "key.pem")
    return context


def add_device():
    """One that leads nowhere. pasta does IPv6 only on a host that has a link-local address."""
    script = (
        "link add near type veth peer name far\naddress add fe80::2/64 dev near nodad\nlink set near up\n"
    )
    subprocess.run(["ip", "-batch", "-"], input=script, text=True, check=True)


@contextmanager
def web_world(folder):
    """The site is at ports 80, 443, 2375 and 3128 of every address.

    `requests` has all that reached it, `connections` each one's port, and `asked` each name in a DNS query.
    """
    world = SimpleNamespace(
        requests=[],
        connections=[],
        go_on=threading.Semaphore(0),
        files=folder / "site",
        certificate=folder / "certificate.pem",
    )
    world.files.mkdir()
    (world.files / "hello").write_text("hello\n")
    tls = _certify(folder)
    with offline(), _private_settings(folder), ExitStack() as servers:
        addresses = (f"address add {each} dev lo\n" for each in set(NAMES.values()) - {"127.0.0.1"})
        subprocess.run(["ip", "-batch", "-"], input="".join(addresses), text=True, check=True)
        world.names, world.settings = dict(NAMES), folder
        world.asked = servers.enter_context(name_server(NAME_SERVER, world.names))
        for port in (80, 443, 2375, 3128):
            server = servers.enter_context(_Server(("::", port), partial(_Site, directory=world.files)))
            server.world = world
            if port == 443:
                server.socket = tls.wrap_socket(
                    server.socket, server_side=True, do_handshake_on_connect=False
                )
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            servers.callback(server.shutdown)
        yield world
