"""Programs that use no proxy, for the tests of names and of private networks."""

import json
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.lab import PYTHON, wait_for
from tests.lifecycle.watch import read_line
from tests.machine import PATIENCE

# Evaluates each line of its input, and prints the value or the error's name.
_EVALUATOR = r"""
import errno, json, os, socket, struct, subprocess, sys, threading
def get(host, port=80, family=0, path="/hello"):
    *kind, _, address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0]
    with socket.socket(*kind) as s:
        s.connect(address); s.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        return s.makefile("rb").read().decode().rpartition("\r\n")[2]
def tls(host, name, port=443):
    import ssl
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with context.wrap_socket(socket.create_connection((host, port)), server_hostname=name) as s:
        s.sendall(b"GET /hello HTTP/1.0\r\n\r\n")
        return s.makefile("rb").read().decode().rpartition("\r\n")[2]
def query(name, kind=1):
    labels = b"".join(bytes([len(each)]) + each.encode() for each in name.split("."))
    return struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack(">BHH", 0, kind, 1)
def udp(family=socket.AF_INET):
    return socket.socket(family, socket.SOCK_DGRAM)
def serve(address, port, text):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    server = socket.create_server((address, port), family=family)
    def answer():
        while True:
            try:
                client = server.accept()[0]
            except OSError:
                return
            with client:
                client.sendall(text.encode() + client.recv(100))
    threading.Thread(target=answer, daemon=True).start()
    servers[server.getsockname()[1]] = server
    return server.getsockname()[1]
def stop(port):
    servers[port].shutdown(socket.SHUT_RDWR); servers.pop(port).close()
def talk(address, port):
    with socket.create_connection((address, port)) as s:
        s.sendall(b"!")
        return s.recv(100).decode()
def sh(script):
    return subprocess.run(script, shell=True, stdout=subprocess.PIPE, text=True).stdout
servers = {}
print("ready", flush=True)
for line in sys.stdin:
    try:
        value = eval(line)
    except socket.gaierror:
        value = "no such name"
    except OSError as error:
        value = errno.errorcode.get(error.errno) if type(error).__module__ == "builtins" else "ECONNRESET"
    print(json.dumps(value, default=repr), flush=True)
"""
CUT_OFF = ("ECONNRESET", "EPIPE")  # which one depends on when the reset arrives


class Program:
    """A live session, which evaluates what the test gives it."""

    def __init__(self, lab, *flags, **options):
        self._lab = lab
        before = set(lab.state.glob("live/*.lock"))
        self.client = lab.start([*PYTHON, "-c", _EVALUATOR], *flags, stdin=subprocess.PIPE, **options)
        assert self.client.stdout.readline() == "ready\n", self.client.communicate()
        (lock,) = set(lab.state.glob("live/*.lock")) - before
        self.id = lock.stem

    def begin(self, expression):
        print(expression, file=self.client.stdin, flush=True)

    def result(self):
        return json.loads(read_line(self.client.stdout))

    def __call__(self, expression):
        self.begin(expression)
        return self.result()

    def published(self, port):
        """The host's port."""

        def address():
            listening = self._lab.json("inspect", self.id)["listening"]
            return next((each["published"] for each in listening if each["port"] == port), None)

        host, _, number = wait_for(address, f"the port {port} to be published").partition(":")
        assert host == "127.0.0.1"
        return int(number)

    def end(self):
        """The receipt. `said` is its text."""
        self.said = self.client.communicate(timeout=PATIENCE)[1]
        assert self.client.returncode == 0, self.said
        return self._lab.json("show", self.id)


def helpers_of(lab, session, *names):
    """The pids of the processes beside its supervisor, by how their names begin."""
    leaf = Path(lab.json("inspect", session)["cgroup"]).with_name("supervisor")
    found = []
    for pid in (leaf / "cgroup.procs").read_text().split():
        with suppress(OSError):
            found += [int(pid)] * Path(f"/proc/{pid}/comm").read_text().startswith(names)
    return found


def listeners():
    """Of the test's network, each as its protocol and ADDRESS:PORT."""
    lines = subprocess.run(["ss", "-Hlntu"], capture_output=True, text=True, check=True).stdout.splitlines()
    return {tuple(line.split()[0:5:4]) for line in lines}


def denials(receipt):
    return {each["target"]: each for each in receipt["denied"] if each["kind"] == "connect"}
