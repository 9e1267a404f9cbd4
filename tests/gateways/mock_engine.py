"""Enough of the Engine API to see what a gateway lets through, and a session that speaks to it."""

import json
import os
import re
import socketserver
import subprocess
import threading
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple
from urllib.parse import parse_qs, unquote

from tests.lab import PYTHON, wait_for
from tests.machine import PATIENCE

RAW = "application/vnd.docker.raw-stream"


class Seen(NamedTuple):
    method: str
    path: str  # without the version
    query: dict
    headers: object
    body: bytes


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def _body(self):
        if not self.headers["Transfer-Encoding"]:
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _serve(self):
        engine = self.server.engine
        path, _, query = self.path.partition("?")
        path = re.sub(r"^/v[\d.]+/", "/", unquote(path))
        seen = Seen(self.command, path, parse_qs(query), self.headers, self._body())
        engine.seen.append(seen)
        is_detached = b'"Detach":true' in seen.body
        if re.fullmatch("/containers/.*/attach|/exec/.*/start|/session|/grpc", path) and not is_detached:
            self._hijack()
        elif path == "/events":
            self._stream()
        else:
            status, answer = engine.answer(seen)
            body = b"" if answer is None else json.dumps(answer).encode()
            self.send_response(status)
            self.send_header("Api-Version", "1.47")
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", len(body))
            self.end_headers()
            if body and self.command != "HEAD":
                self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = _serve

    def _hijack(self):
        """Answers only once the input has ended, which takes a half-close."""
        upgrade = "101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp"
        status = upgrade if self.headers["Upgrade"] else "200 OK"
        self.wfile.write(f"HTTP/1.1 {status}\r\nContent-Type: {RAW}\r\n\r\nready\n".encode())
        self.wfile.write(self.rfile.read().upper())
        self.close_connection = True

    def _stream(self):
        """One line, then nothing until the client has gone."""
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\n")
        self.rfile.read()
        self.server.engine.stream_ended.set()
        self.close_connection = True


class MockEngine:
    def __init__(self, lab):
        self.socket = lab.top / "engine.sock"
        self.seen, self.stream_ended, self.unremovable = [], threading.Event(), set()
        self.containers, self.volumes, self.networks = {}, {}, {}
        for name, driver in (("bridge", "bridge"), ("host", "host"), ("none", "null"), ("theirs", "bridge")):
            self._add(self.networks, name, Driver=driver)
        self._server = socketserver.ThreadingUnixStreamServer(str(self.socket), _Handler)
        self._server.engine, self._server.daemon_threads = self, True
        self.socket.chmod(0o666)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    @property
    def changes(self):
        return [(seen.method, seen.path) for seen in self.seen if seen.method not in ("GET", "HEAD")]

    def _add(self, table, name, **fields):
        identity = os.urandom(32).hex()
        table[identity] = {"Id": identity, "Name": name, **fields}
        return identity

    def add_container(self, name, **fields):
        usual = {"Config": {"Tty": False}, "State": {"Running": True}, "HostConfig": {}}
        return self._add(self.containers, f"/{name}", **usual | fields)

    def add_volume(self, name, **options):
        made = {"Name": name, "Driver": "local", "Options": options, "CreatedAt": os.urandom(4).hex()}
        return self.volumes.setdefault(name, made)

    def find(self, table, name):
        named = (each for each in table.values() if each["Name"].lstrip("/") == name)
        begun = (each for each in table.values() if each.get("Id", "").startswith(name))
        return table.get(name) or next(named, None) or next(begun, None)

    def answer(self, seen):
        kind, name, verb = (*seen.path.split("/")[1:], "", "")[:3]
        if name == "create" and kind != "images":
            return 201, self._create(kind, seen)
        if kind not in ("containers", "volumes", "networks") or name in ("", "json", "prune"):
            return 200, [] if name == "json" else {}
        table = getattr(self, kind)
        if not (found := self.find(table, name)):
            return 404, {"message": f"No such thing: {name}"}
        if seen.method == "DELETE":
            if found["Name"] in self.unremovable:
                return 500, {"message": "device or resource busy"}
            del table[found.get("Id", name)]
        if verb == "exec":
            return 201, {"Id": os.urandom(32).hex()}
        return (200, found) if seen.method == "GET" else (204, None)

    def _create(self, kind, seen):
        body = json.loads(seen.body)
        if kind == "volumes":
            return self.add_volume(body["Name"], **body.get("DriverOpts") or {})
        if kind == "networks":
            return {"Id": self._add(self.networks, body["Name"], Driver="bridge")}
        return {"Id": self.add_container(seen.query.get("name", [os.urandom(4).hex()])[0]), "Warnings": []}


def request(line, body=b"", *headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = [f"{line} HTTP/1.1", "Host: docker", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*head, "", ""]).encode() + body


def statuses(reply):
    return [int(status) for status in re.findall(r"HTTP/1\.1 (\d{3})", reply)]


# Each line of input is one connection: what to send, and the text to hang up at, if any.
_CALLER = """
import json, os, socket, sys
for line in sys.stdin:
    data, until = json.loads(line)
    with socket.socket(socket.AF_UNIX) as gateway:
        gateway.connect(os.environ["DOCKER_HOST"].removeprefix("unix://"))
        gateway.sendall(data.encode("latin-1"))
        if until == "a line of input":
            sys.stdin.readline()
            continue
        gateway.shutdown(socket.SHUT_WR)
        reply = ""
        while not (until and until in reply) and (more := gateway.recv(1 << 16)):
            reply += more.decode("latin-1")
    print(json.dumps(reply), flush=True)
"""


class Caller:
    """A live session that sends the gateway whatever the test gives it."""

    def __init__(self, lab, engine, *flags):
        self.lab, self._receipt = lab, lab.top / f"receipt-{os.urandom(4).hex()}.json"
        flags = ("--docker", engine.socket, "--receipt", self._receipt, *flags)
        self._client = lab.start([*PYTHON, "-c", _CALLER], *flags, stdin=subprocess.PIPE)

    def begin(self, data, until=None):
        print(json.dumps([data.decode("latin-1"), until]), file=self._client.stdin, flush=True)

    def reply(self):
        line = self._client.stdout.readline()
        assert line, self._client.stderr.read()
        return json.loads(line)

    def send(self, data, until=None):
        self.begin(data, until)
        return self.reply()

    def status(self, line, body=b"", *headers):
        (status,) = statuses(self.send(request(line, body, *headers)))
        return status

    def make(self, name, **host_config):
        body = {"Image": "alpine", "HostConfig": host_config}
        return self.send(request(f"POST /containers/create?name={name}", body))

    def pending_ask(self):
        (ask,) = wait_for(lambda: self.lab.json("asks", "list"), "an ask")
        return ask

    def end(self):
        _, errors = self._client.communicate(timeout=PATIENCE)
        assert self._client.returncode == 0 and "Traceback" not in errors, errors
        return json.loads(self._receipt.read_text())
