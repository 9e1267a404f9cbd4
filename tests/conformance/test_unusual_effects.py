"""Changes and connects that the plain events would miss, or would get wrong."""

import os
import socket
from pathlib import Path

import pytest

from tests.conformance.attempts import attempt

pytestmark = pytest.mark.user("nobody")


def test_files_that_change_without_a_name_or_a_time(lab):
    os.link(lab.file("app/a"), lab.root / "b")
    os.link(lab.file("app/c"), lab.root / "d")
    lab.file("app/mapped")
    lab.folder("app/src/assets")
    snippets = {
        "unlinked": "f = os.open('a', os.O_WRONLY); os.unlink('a'); os.write(f, b'new')",
        "modes": "os.chmod('c', 0o600); os.chmod('d', 0o600)",
        "unnamed": "f = os.open('.', os.O_TMPFILE | os.O_WRONLY);"
        "os.link(f'/proc/self/fd/{f}', 'named', src_dir_fd=f); os.write(f, b'x'); os.fchmod(f, 0o600)",
        "mapped": "s = os.stat('mapped'); mmap.mmap(os.open('mapped', os.O_RDWR), 0)[0] = 33;"
        "os.utime('mapped', ns=(s.st_atime_ns, s.st_mtime_ns))",
        "empty folder": "os.rename('src', 'lib'); put('lib/assets/f')",
    }
    outcomes, run = attempt(lab, snippets)
    assert set(outcomes.values()) == {"ok"}
    assert {os.path.relpath(path, lab.root): change for path, change in run.changes.items()} == {
        "a": "deleted",
        **dict.fromkeys(("b", "mapped"), "modified"),
        **dict.fromkeys(("c", "d"), "metadata"),
        **dict.fromkeys(("named", "lib/assets/f"), "created"),
        "lib/assets": "renamed",
    }


@pytest.mark.guest("6.1")
def test_a_core_dump_is_listed_and_undone(lab):
    """A host may send its dumps elsewhere, and that setting is not the test's to change."""
    # The second is a fork that has run no program of its own.
    crash = "ulimit -c unlimited; sh -c 'kill -SEGV $$'; cd sub; bash -c '(kill -ABRT $BASHPID); true'"
    core, inner = lab.file("app/core", "precious"), lab.folder("app/sub") / "core"
    assert lab.run(crash, "--snapshot").changes == {str(core): "modified", str(inner): "created"}
    assert core.read_bytes().startswith(b"\x7fELF")
    assert (lab.fumehood("undo", "last").status, core.read_text(), inner.exists()) == (0, "precious", False)
    assert lab.run(crash).changes == {str(core): "modified", str(inner): "created"}


@pytest.mark.native
def test_settings_that_are_saved_unchanged_raise_no_flag(lab):
    git = "git -c user.name=t -c user.email=t@example.org"
    lab.call("sh", "-c", f"git init -q; {git} commit -q --allow-empty -m x; git branch x", **lab.as_user())
    config = str(lab.root / ".git/config")
    assert config not in lab.run("git branch -D x").changes
    assert lab.run("git config core.pager x").changes[config] == "modified"


_CONNECTS = """
import socket, sys
listening, closed, flaky, silent, hearing = (("127.0.0.1", int(port)) for port in sys.argv[1:])
for address in (listening, closed, closed):
    socket.socket().connect_ex(address)
retried = socket.socket()
assert retried.connect_ex(flaky)
server = socket.create_server(flaky)
socket.create_connection(flaky)
socket.socket(type=socket.SOCK_DGRAM).connect(silent)
sender = socket.socket(type=socket.SOCK_DGRAM)
sender.connect(hearing)
sender.send(b"one"), sender.send(b"two")
socket.getaddrinfo(None, silent[1], flags=socket.AI_PASSIVE)
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_each_connect_has_its_outcome(lab):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.socket() as bound,
        socket.socket(type=socket.SOCK_DGRAM) as silent,
        socket.socket(type=socket.SOCK_DGRAM) as hearing,
    ):
        for each in (bound, silent, hearing):
            each.bind(("127.0.0.1", 0))
        ports = [each.getsockname()[1] for each in (listener, bound, silent, hearing)]
        ports.insert(2, free_port())
        run = lab.python(_CONNECTS, *ports)
        assert (run.status, hearing.recv(9)) == (0, b"one"), run.stderr
    found = {
        each["target"]: (each["outcome"], each["count"], each["by"])
        for each in run.receipt["connected"]
        if each["protocol"] != "unix"
    }
    assert found == {
        f"127.0.0.1:{ports[0]}": ("connected", 1, [1]),
        f"127.0.0.1:{ports[1]}": ("failed", 2, [1]),
        f"127.0.0.1:{ports[2]}": ("connected", 2, [1]),
        f"127.0.0.1:{ports[4]}": ("unknown", 1, [1]),
    }


@pytest.mark.guest("6.12-no-bpf")
def test_so_is_one_whose_name_varies(lab):
    setting = Path("/proc/sys/kernel/core_pattern")
    setting.write_text("dump.%e.%p")
    try:
        run = lab.run("ulimit -c unlimited; for n in 1 2; do sh -c 'kill -SEGV $$'; done; true")
    finally:
        setting.write_text("core")
    assert run.changes == {str(path): "created" for path in lab.root.iterdir()} != {}
