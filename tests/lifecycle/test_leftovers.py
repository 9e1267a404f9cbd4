"""By default nothing outlives the command, nor the time-out."""

import json
import subprocess

import pytest

from tests.lab import PYTHON
from tests.lifecycle.watch import BACKGROUND, Held, is_alive, is_listening, keep, read_line, server

pytestmark = pytest.mark.user("nobody")

# Two daemons, each forked twice and in a terminal session of its own. Both note SIGTERM; one stays.
DAEMONS = """
import os, signal, socket, sys

def daemon(name, listener):
    ready, tell = os.pipe()
    if os.fork() == 0:
        os.setsid()
        if os.fork():
            os._exit(0)
        def on_term(*_):
            open(name, "w").close()
            if name == "polite":
                os._exit(0)
        signal.signal(signal.SIGTERM, on_term)
        os.closerange(0, 3)
        os.write(tell, b".")
        while True:
            signal.pause()
    os.wait()
    os.read(ready, 1)
    with listener:
        return listener.getsockname()[1]

tcp = daemon("stubborn", socket.create_server(("127.0.0.1", 0)))
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.bind(("127.0.0.1", 0))
print(tcp, daemon("polite", datagrams), flush=True)
sys.stdin.read()
"""


def test_daemons_get_sigterm_then_die_and_are_listed_with_their_ports(lab):
    client = lab.start([*PYTHON, "-c", DAEMONS], "--receipt", lab.top / "receipt", stdin=subprocess.PIPE)
    tcp, udp = map(int, read_line(client.stdout).split())
    held = Held.only(lab)
    pids = held.work()
    assert len(pids) == 3
    assert is_listening(tcp)

    _, errors = client.communicate("")

    assert client.returncode == 0, errors
    assert not any(map(is_alive, pids))
    assert not is_listening(tcp)
    assert {path.name for path in lab.root.iterdir()} == {"stubborn", "polite"}
    receipt = json.loads((lab.top / "receipt").read_text())
    assert {each["pid"] for each in receipt["leftovers"]} == pids - {receipt["ran"][0]["pid"]}
    assert sorted(each["ports"] for each in receipt["leftovers"]) == sorted([[tcp], [udp]])
    assert all(each["killed"] and each["id"] == 1 for each in receipt["leftovers"])
    assert len(receipt["changed"]) == 2, "what they did in their grace is recorded"
    assert (receipt["complete"], receipt["ended_by"]) == (True, "exit")
    assert str(tcp) in errors
    held.assert_gone()


@pytest.mark.native
def test_a_leftover_that_keeps_forking_is_ended(lab):
    script = "trap '' TERM; hop() { (sleep 0.01; hop) & }; hop >/dev/null 2>&1; echo; read x; exit 0"
    client = lab.start(script, stdin=subprocess.PIPE)
    read_line(client.stdout)
    held = Held.only(lab)
    client.communicate("")
    assert client.returncode == 0
    held.assert_gone()


@pytest.mark.native
def test_fail_on_leftovers(lab):
    assert lab.run("true", "--fail-on", "leftovers").status == 0
    assert lab.run(server(), "--fail-on", "leftovers").status == 123
    assert lab.run(server(status=4), "--fail-on", "leftovers").status == 4


@pytest.mark.native
def test_a_timeout_gives_124_whatever_the_command_makes_of_it(lab):
    run = lab.run(f"trap 'touch asked; exit 0' TERM; {BACKGROUND} wait", "--timeout", "2")
    assert (run.status, run.receipt["ended_by"], run.receipt["exit_code"]) == (124, "timeout", 0)
    assert (lab.root / "asked").exists()
    (leftover,) = run.receipt["leftovers"]
    assert leftover["argv"] == ["sleep", "3000"]
    assert not is_alive(leftover["pid"])


@pytest.mark.native
def test_a_timeout_kills_a_command_that_ignores_it(lab):
    run = lab.run(["env", "--ignore-signal=TERM", "sleep", "3000"], "--timeout", "1")
    assert (run.status, run.receipt["exit_code"], run.receipt["complete"]) == (124, 137, True)
    assert run.receipt["leftovers"] == []


@pytest.mark.native
def test_a_timeout_that_is_not_reached_changes_nothing(lab):
    run = lab.run("exit 3", "--timeout", "7d")
    assert (run.status, run.receipt["ended_by"]) == (3, "exit")


@pytest.mark.native
def test_a_timeout_ends_a_kept_session_and_those_who_joined(lab):
    held = keep(lab, BACKGROUND, "--timeout", "4")
    assert lab.fumehood("exec", held.id, "--", "sleep", "3000").status == 124
    assert lab.json("show", held.id)["ended_by"] == "timeout"
    held.assert_gone()
