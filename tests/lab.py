"""A throwaway place to run the installed command in, and to look at the effects from outside."""

import json
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.machine import FUMEHOOD, PATIENCE

# An ordinary user must be able to run it, and it starts faster without site packages.
PYTHON = ("/usr/bin/python3", "-I", "-S", "-B")
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    receipt: dict | None = None

    @property
    def changes(self):
        return {change["path"]: change["change"] for change in self.receipt["changed"]}

    @property
    def denials(self):
        return {(denial["kind"], denial["target"]) for denial in self.receipt["denied"]}

    @property
    def gaps(self):
        return {gap["code"] for gap in self.receipt["gaps"]}


class Listener:
    """A Unix socket of the test's own that anyone may reach, so that only a rule can refuse."""

    def __init__(self, address, kind=socket.SOCK_STREAM):
        self.socket = socket.socket(socket.AF_UNIX, kind | socket.SOCK_NONBLOCK)
        self.socket.bind(str(address))
        if not str(address).startswith("\0"):
            os.chmod(address, 0o666)
        if kind == socket.SOCK_STREAM:
            self.socket.listen(64)

    def arrivals(self):
        """The connections or datagrams since the last call."""
        count = 0
        try:
            while True:
                if self.socket.type == socket.SOCK_STREAM:
                    self.socket.accept()[0].close()
                else:
                    self.socket.recv(100)
                count += 1
        except BlockingIOError:
            return count


class Lab:
    """`root` and `outside` are both the user's own, so that only a rule can refuse a write."""

    def __init__(self, backend, user, under="/tmp"):
        self.backend, self.user = backend, user
        self.uid, self.gid = pwd.getpwnam(user)[2:4]
        self.top = Path(tempfile.mkdtemp(prefix="fhtest-", dir=under)).resolve()
        self.top.chmod(0o755)
        self.state, self.receipts = self.top / "state", self.top
        self.root, self.outside, self.home = map(self.folder, ("app", "app-old", "home"))
        self.environment = {
            "PATH": SYSTEM_PATH,
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "FUMEHOOD_STATE_DIR": str(self.state),
        }
        self._clients, self._listeners = [], []

    def folder(self, name):
        path = self.top / name
        if not path.exists():
            self.folder(path.parent)
            path.mkdir(0o755)
            self.give(path)
        return path

    def file(self, name, content="original\n", mode=0o644):
        path = self.top / name
        self.folder(path.parent)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(mode)
        self.give(path)
        return path

    def give(self, path):
        os.lchown(path, self.uid, self.gid)

    def listen(self, address, kind=socket.SOCK_STREAM):
        self._listeners.append(Listener(address, kind))
        return self._listeners[-1]

    def as_user(self):
        """Options for a process that the lab's user starts."""
        return {"user": self.uid, "group": self.gid, "extra_groups": []}

    def _options(self, env=None, **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if "input" not in options:
            streams["stdin"] = subprocess.DEVNULL
        text = {"encoding": "utf-8", "errors": "surrogateescape"}
        return {"cwd": self.root, "env": self.environment | (env or {}), **streams, **text, **options}

    def call(self, *argv, **options):
        """Any program, outside any session."""
        done = subprocess.run(list(map(str, argv)), **{"timeout": PATIENCE, **self._options(**options)})
        return Run(done.returncode, done.stdout, done.stderr)

    def fumehood(self, *arguments, **options):
        return self.call(FUMEHOOD, *arguments, **options)

    def json(self, *arguments, **options):
        run = self.fumehood(*arguments, "--json", **options)
        assert run.status == 0, run.stderr
        return json.loads(run.stdout)

    def run_line(self, command, *flags):
        """A string is a shell script. The workspace is `root` unless the flags name one."""
        command = ["sh", "-c", command] if isinstance(command, str) else command
        roots = () if "--root" in flags else ("--root", self.root)
        settings = ("--backend", self.backend, "--user", self.user, *roots)
        return list(map(str, [FUMEHOOD, "run", *settings, *flags, "--", *command]))

    def run(self, command, *flags, **options):
        receipt = self.receipts / f"receipt-{os.urandom(4).hex()}.json"
        run = self.call(*self.run_line(command, "--receipt", receipt, *flags), **options)
        if receipt.exists():
            run.receipt = json.loads(receipt.read_text())
            receipt.unlink()
        return run

    def python(self, source, *arguments, flags=(), **options):
        return self.run([*PYTHON, "-c", source, *arguments], *flags, **options)

    def launch(self, argv, **options):
        self._clients.append(subprocess.Popen(argv, **self._options(**options)))
        return self._clients[-1]

    def start(self, command, *flags, **options):
        """As `run`, but returns the client's Popen at once."""
        return self.launch(self.run_line(command, *flags), **options)

    def close(self):
        """Ends what a test left live, so that its failure is not the next test's too."""
        for lock in self.state.glob("live/*.lock"):
            self.fumehood("stop", lock.stem, cwd="/")
        if any(self.state.glob("live/*.lock")):
            self.fumehood("reap", "--older-than", "0", cwd="/")
        for client in self._clients:
            client.kill()
            with client:
                pass
        for listener in self._listeners:
            listener.socket.close()
        try:
            shutil.rmtree(self.top)
        except (OSError, RecursionError):
            subprocess.run(["rm", "-rf", "--one-file-system", self.top], check=True)


class Service:
    """`fumehood serve`, on a socket and a state folder of the lab's own."""

    def __init__(self, lab, *flags, prefix=(), command=FUMEHOOD):
        self.socket = lab.top / "service.sock"
        line = [*prefix, command, "serve", "--socket", self.socket, "--group", lab.gid, *flags]
        self.process = lab.launch(list(map(str, line)), cwd="/", stdout=subprocess.DEVNULL)
        greeting = self.process.stderr.readline()
        assert "serving" in greeting, greeting + self.process.stderr.read()


class MemberLab(Lab):
    """Its user starts each session, through a service, and has no way to become root."""

    def __init__(self, backend, under="/tmp"):
        # Not `nobody`, which records sessions where there is no account for that.
        super().__init__(backend, "daemon", under)
        self.environment["FUMEHOOD_SOCKET"] = str(self.top / "service.sock")
        self.receipts, self.service = self.folder("receipts"), None

    def serve(self, *flags, **options):
        """In place of the service that runs."""
        if self.service:
            self.service.process.terminate()
            self.service.process.wait(PATIENCE)
        self.service = Service(self, *flags, **options)

    def as_member(self, uid=None):
        """Put before a command line. Another uid is of the group too."""
        if not self.service:
            self.serve()
        return ["/usr/bin/setpriv", f"--reuid={uid or self.uid}", f"--regid={self.gid}", "--clear-groups"]

    def member(self, *arguments, uid=None, **options):
        return self.call(*self.as_member(uid), FUMEHOOD, *arguments, **options)

    def fumehood(self, *arguments, **options):
        """As root, except that `last` means the caller's own."""
        is_members = "last" in arguments and "user" not in options
        return (self.member if is_members else super().fumehood)(*arguments, **options)

    def run_line(self, command, *flags):
        return [*self.as_member(), *super().run_line(command, *flags)]

    def run(self, command, *flags, **options):
        """Without --receipt, which would keep the service's planner out of it."""
        earlier = set(self.state.glob("sessions/*"))
        run = self.call(*self.run_line(command, *flags), **options)
        if made := set(self.state.glob("sessions/*")) - earlier:
            (record,) = made
            run.receipt = self.json("show", record.name)
        return run


def make_lab(backend, user, **options):
    return MemberLab(backend, **options) if user == "member" else Lab(backend, user, **options)
