"""Looks at sessions from outside: the process table, the state folder, the kernel and the metrics."""

import json
import os
import select
import signal
import socket
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests import footprint
from tests.lab import PYTHON, wait_for
from tests.lifecycle import bpf_objects
from tests.machine import PATIENCE

# It lets go of the client's pipes, as a daemon does.
BACKGROUND = "sleep 3000 >/dev/null 2>&1 &"
_SERVER = """
import os, socket, sys
server = socket.create_server(("127.0.0.1", 0))
if os.fork():
    print(server.getsockname()[1])
    sys.exit(int(sys.argv[1]))
os.closerange(0, 3)
while True:
    server.accept()[0].close()
"""


def server(status=0):
    """A command that prints a port, and leaves a child listening on it."""
    return [*PYTHON, "-c", _SERVER, str(status)]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def kill(pid):
    """A supervisor's monitor follows it within a moment, and holds the session's lock until then."""
    dying = [pid]
    with suppress(FileNotFoundError):
        status = Path(f"/proc/{pid}/status").read_text()
        if "fumehood-super" in status:
            dying.append(int(status.partition("PPid:")[2].split()[0]))
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not any(is_alive(each) for each in dying if each > 1), f"process {pid} to die")


@contextmanager
def stopped(pid):
    process = os.pidfd_open(pid)
    signal.pidfd_send_signal(process, signal.SIGSTOP)
    try:
        wait_for(lambda: "State:\tT" in Path(f"/proc/{pid}/status").read_text(), f"process {pid} to stop")
        yield
    finally:
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(process, signal.SIGCONT)
        os.close(process)


def read_line(pipe):
    """Byte by byte, so that no buffer hides a line from `select`."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([pipe], [], [], PATIENCE)[0], "gave up waiting for a line"
        byte = os.read(pipe.fileno(), 1)
        assert byte, f"the output ended after {line}"
        line += byte
    return line.decode().strip()


def wait_for_start(client):
    """Of a command that begins by printing a line."""
    try:
        read_line(client.stdout)
    except AssertionError:
        client.kill()
        raise AssertionError(f"it did not start: {client.stderr.read()}") from None


class Held:
    """What a session holds on the host. Make one while it holds it, and ask later what is left."""

    def __init__(self, lab, session):
        self.lab, self.id = lab, session
        self.manifest_path = lab.state / "live" / f"{session}.json"
        self.manifest = json.loads(self.manifest_path.read_text()) if self.manifest_path.exists() else {}
        names = ("supervisor_pid", "init_pid", "monitor_pid")
        self.supervisor, self.init, self.monitor = map(self.manifest.get, names)
        self.scratch = Path(self.manifest.get("scratch", f"/tmp/fumehood-{session}"))
        self.cgroup = self.manifest.get("cgroup")
        self.own_maps = {value for name, value in self._entries().items() if name != "sessions"}

    @classmethod
    def all(cls, lab):
        return [cls(lab, lock.stem) for lock in sorted(lab.state.glob("live/*.lock"))]

    @classmethod
    def only(cls, lab):
        (held,) = cls.all(lab)
        return held

    def _entries(self):
        cgroup_id = self.manifest.get("cgroup_id")
        return bpf_objects.entries(self.manifest["pins"], cgroup_id) if cgroup_id else {}

    def _cgroup_file(self, name):
        try:
            return Path(self.cgroup, "agent", name).read_text() if self.cgroup else ""
        except OSError:
            return ""

    def pids(self):
        return set(map(int, self._cgroup_file("cgroup.procs").split()))

    def work(self):
        return self.pids() - {self.init}

    def left(self):
        paths = [self.scratch, *filter(None, [self.cgroup]), *self.lab.state.glob(f"[lm]*/{self.id}.*")]
        return {
            *(str(path) for path in paths if os.path.lexists(path)),
            *(
                f"process {pid}"
                for pid in (self.supervisor, self.init, self.monitor)
                if pid and is_alive(pid)
            ),
            *(f"entry in {name}" for name in self._entries()),
            *(f"map {number}" for number in self.own_maps & bpf_objects.ids("maps")),
        }

    def assert_gone(self):
        """The kernel frees maps a moment after their last user."""
        try:
            wait_for(lambda: not self.left(), f"all of session {self.id} to go")
        finally:
            assert not self.left()

    def is_empty(self):
        is_populated = "populated 1" in self._cgroup_file("cgroup.events")
        return not (is_populated or (self.init and is_alive(self.init)))

    def wait_until_empty(self):
        wait_for(self.is_empty, f"the processes of session {self.id} to end")

    def links(self):
        return list((footprint.PINS / self.manifest["pins"]).glob("links/*"))


def keep(lab, command=BACKGROUND, *flags):
    run = lab.run(command, "--keep", *flags)
    assert run.receipt and run.receipt["state"] == "kept", run.stderr
    held = Held(lab, run.receipt["session"])
    held.run = run
    return held


def abandon(lab, *flags):
    """A session with a dead supervisor and no process."""
    held = keep(lab, "true", *flags)
    kill(held.supervisor)
    held.wait_until_empty()
    return held


def succeed(lab, *arguments, **options):
    run = lab.fumehood(*arguments, **options)
    assert run.status == 0, run.stderr
    return run


def assert_explained(run, status, *words):
    """A line with the cause, and one with the fix."""
    assert (run.status, len(run.stderr.splitlines())) == (status, 2), run.stderr
    assert "internal error" not in run.stderr
    assert all(word in run.stderr for word in words), run.stderr


class Metrics:
    def __init__(self, lab, **options):
        self.text = succeed(lab, "metrics", **options).stdout
        self.samples = [
            each for family in text_string_to_metric_families(self.text) for each in family.samples
        ]

    def __call__(self, name, **labels):
        """The sum over the labels that are not given."""
        values = [
            sample.value
            for sample in self.samples
            if sample.name == f"fumehood_{name}" and labels.items() <= sample.labels.items()
        ]
        assert values, f"no series {name} {labels}"
        return sum(values)

    def assert_sums(self, receipts):
        assert self("sessions_started_total") == self("sessions_ended_total") == len(receipts)
        assert self("sessions") == self("leftover_processes") == 0
        assert self("execs_total") == sum(len(each["ran"]) for each in receipts)
        assert self("denials_total") == sum(one["count"] for each in receipts for one in each["denied"])
        states = Counter(each["state"] for each in receipts)
        assert self("sessions_ended_total", outcome="abandoned") == states["abandoned"]
        assert self("file_changes_total") == sum(len(each["changed"]) for each in receipts if each["settled"])
