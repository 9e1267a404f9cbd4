"""A supervisor that is stopped or frozen holds nobody, and still closes its record when it goes on."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from fumehood.protocol.control import Patience, SupervisorWatch
from tests.lab import wait_for
from tests.lifecycle.trial import Trial, denials_in
from tests.lifecycle.watch import (
    BACKGROUND,
    Held,
    assert_explained,
    is_alive,
    keep,
    read_line,
    stopped,
    succeed,
)
from tests.machine import FUMEHOOD, GUEST, PATIENCE
from tests.upgrades.installation import CURRENT, Installation

pytestmark = pytest.mark.user("nobody")

STUBBORN = "trap '' TERM; setsid sleep 3000 >/dev/null 2>&1 & echo; exec sleep 3000"
# Stands in for a million files: the end takes until the test says so.
SLOW_END = """
import os, time
from fumehood.observer.live.recorder import Recorder
def close(self, close=Recorder.close, **outcome):
    while not os.path.exists({go!r}):
        time.sleep(0.05)
    return close(self, **outcome)
Recorder.close = close
"""


@contextmanager
def frozen(held):
    """Hung in a way that no signal shows or mends."""
    freezer = Path(held.cgroup, "supervisor/cgroup.freeze")
    freezer.write_text("1")
    try:
        yield
    finally:
        if freezer.exists():
            freezer.write_text("0")


def closed_record(lab, held):
    held.assert_gone()
    receipt = lab.json("show", held.id)
    assert (receipt["state"], receipt["complete"]) == ("exited", True)
    return receipt


def gaps_in(receipt):
    return {gap["code"] for gap in receipt["gaps"]}


def test_the_timeout_holds_and_roots_run_has_the_record_closed(lab):
    client = lab.start("echo; exec sleep 3000", "--timeout", "8" if GUEST else "1.5")
    read_line(client.stdout)
    held = Held.only(lab)
    with stopped(held.supervisor):
        _, errors = client.communicate(timeout=PATIENCE)
    assert client.returncode == 124 and "was stopped, and has been continued" in errors
    receipt = closed_record(lab, held)
    assert (receipt["ended_by"], receipt["exit_code"]) == ("timeout", 143)
    assert "supervisor-late" in gaps_in(receipt)


@pytest.mark.user("member")
def test_the_rules_hold_and_the_owner_stops_it_without_root(lab):
    trial = Trial(lab)
    client = trial.start()
    held = Held.only(lab)
    with stopped(held.supervisor):
        trial.check()
        client.kill()
        assert "is stopped" in succeed(lab, "stop", held.id, **lab.as_user()).stderr
        assert held.is_empty()
    assert denials_in(closed_record(lab, held)) == trial.denials


@pytest.mark.native
def test_the_timeout_kills_all_that_ignores_it_with_no_client_left(lab):
    client = lab.start(STUBBORN, "--timeout", "1.5", "--keep")
    read_line(client.stdout)
    held = Held.only(lab)
    with frozen(held):
        client.kill()
        held.wait_until_empty()
    receipt = closed_record(lab, held)
    assert (receipt["ended_by"], receipt["exit_code"]) == ("timeout", 137)


@pytest.mark.native
@pytest.mark.user("member")
def test_an_ordinary_users_run_returns_ends_the_leftovers_and_passes_no_gate(lab):
    line = lab.run_line(f"{BACKGROUND} echo; read x; exit 0", "--fail-on", "denied", "--receipt", "receipt")
    client = lab.launch(line, stdin=subprocess.PIPE)
    read_line(client.stdout)
    held = Held.only(lab)
    with stopped(held.supervisor):
        _, errors = client.communicate("", PATIENCE)
        held.wait_until_empty()
    assert client.returncode == 125 and f"kill -CONT {held.supervisor}" in errors
    early = json.loads((lab.root / "receipt").read_text())
    assert (early["complete"], "supervisor-silent" in gaps_in(early)) == (False, True)
    receipt = closed_record(lab, held)
    assert (receipt["ended_by"], receipt["exit_code"]) == ("exit", 0)


@pytest.mark.native
@pytest.mark.user("member")
def test_no_client_waits_for_ever_and_each_says_why(lab):
    held = keep(lab, BACKGROUND, "--name", "dev")
    late = ("--", "touch", "late")

    def start(*arguments, **options):
        return lab.launch([FUMEHOOD, *map(str, arguments)], **lab.as_user(), **options)

    def is_blocking_signals(client):
        return "SigBlk:\t0000000000000000" not in Path(f"/proc/{client.pid}/status").read_text()

    joined = start("exec", "dev", "--", "sh", "-c", "echo; exec sleep 3000")
    read_line(joined.stdout)
    with stopped(held.supervisor), ExitStack() as stack:
        signalled = start("exec", "dev", *late)
        wait_for(lambda: is_blocking_signals(signalled), "its request")
        signalled.terminate()
        joined.terminate()
        # As after a dashboard has polled it for a while.
        while stack.enter_context(waiter := socket.socket(socket.AF_UNIX)):
            waiter.setblocking(False)
            if waiter.connect_ex(f"{lab.state}/live/{held.id}.socket"):
                break
        expected = {
            signalled: 128 + signal.SIGTERM,
            joined: 128 + signal.SIGTERM,
            start("exec", "dev", *late): 125,
            lab.start(late[1:], "--keep", "--reuse", "--name", "dev"): 125,
            start("asks", "list"): 2,
            start("grant", "dev", "--allow-write", lab.outside): 2,
        }
        assert lab.json("inspect", "dev", **lab.as_user())["supervisor_fault"] == "stopped"
        for client, status in expected.items():
            _, errors = client.communicate(timeout=PATIENCE)
            assert (client.returncode, "is stopped, and does not answer" in errors) == (status, True), errors
        assert "has been continued" in succeed(lab, "stop", "dev").stderr
    receipt = closed_record(lab, held)
    assert (receipt["ended_by"], receipt["grants"], list(lab.root.iterdir())) == ("stop", [], [])


@pytest.mark.native
def test_stop_spares_a_frozen_supervisor_and_rm_does_not(lab):
    spared, doomed = keep(lab), keep(lab)
    with frozen(spared), frozen(doomed):
        stop, rm = (
            lab.launch([FUMEHOOD, "stop", spared.id]),
            lab.launch([FUMEHOOD, "rm", "--force", doomed.id]),
        )
        assert "does not answer" in stop.communicate(timeout=PATIENCE)[1]
        assert "was killed" in rm.communicate(timeout=PATIENCE)[1]
        assert (stop.returncode, rm.returncode, spared.is_empty()) == (0, 0, True)
        assert is_alive(spared.supervisor)
    doomed.assert_gone()
    assert closed_record(lab, spared)["ended_by"] == "stop"
    assert_explained(lab.fumehood("show", doomed.id), 2, "no session")


@pytest.mark.native
def test_a_slow_end_is_waited_for(lab):
    slow = Installation(lab.top / "installation", CURRENT, SLOW_END.format(go=str(lab.top / "go")))
    client = lab.launch(slow.run_line(lab, "touch made; echo; exec sleep 3000"))
    read_line(client.stdout)
    held = Held.only(lab)
    stop = lab.launch([FUMEHOOD, "stop", held.id])
    try:
        assert "is closing the record" in read_line(stop.stderr)
        client.terminate()
        assert "signal again" in read_line(client.stderr)
    finally:
        (lab.top / "go").touch()
    assert (stop.wait(PATIENCE), client.wait(PATIENCE)) == (0, 128 + signal.SIGTERM)
    assert "made" in client.stderr.read()
    assert closed_record(lab, held)["ended_by"] == "stop"


@pytest.mark.native
def test_a_stopped_init_does_not_hold_the_supervisor(lab):
    held = keep(lab)
    os.kill(held.init, signal.SIGSTOP)
    succeed(lab, "exec", held.id, "--", "true")


@pytest.mark.native
@pytest.mark.parametrize(("source", "is_hung"), [("while True: pass", False), ("input()", True)])
def test_only_a_process_that_does_nothing_counts_as_hung(source, is_hung):
    line = [sys.executable, "-ISc", f"print(flush=True)\n{source}"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            read_line(process.stdout)
            watch = SupervisorWatch("session", process.pid)

            def is_judged_so():
                time.sleep(0.3)
                watch.look()
                return watch.is_hung(Patience(0.2, 0.2, 0.2)) == is_hung

            wait_for(is_judged_so, "the verdict")
        finally:
            process.kill()
