"""--keep, and what can be done to a session that stays: exec, stop and rm."""

import fcntl
import os
import subprocess
import termios

import pytest

from tests.lab import PYTHON, wait_for
from tests.lifecycle.trial import Trial, denials_in
from tests.lifecycle.watch import (
    BACKGROUND,
    Held,
    Metrics,
    assert_explained,
    is_alive,
    is_listening,
    keep,
    kill,
    read_line,
    server,
    succeed,
)
from tests.machine import FUMEHOOD, PATIENCE

pytestmark = pytest.mark.user("nobody")


def on_terminal(terminal):
    def lead():
        os.setsid()
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    return {"stdin": terminal, "stdout": terminal, "stderr": terminal, "preexec_fn": lead}


def test_the_owner_joins_and_stops_a_kept_session_without_root(lab):
    trial = Trial(lab)
    held = keep(lab, server(status=3), "--name", "dev", *trial.flags)
    port = int(held.run.stdout)
    assert held.run.status == 3
    assert is_listening(port)
    (leftover,) = held.run.receipt["leftovers"]
    assert (leftover["ports"], leftover["killed"]) == ([port], False)

    joined = lab.fumehood("exec", "dev", "--", *trial.command, input="try\n7\n", **lab.as_user())
    assert joined.status == 7, joined.stderr
    trial.judge(joined.stdout.splitlines()[1])
    assert is_listening(port)

    succeed(lab, "stop", "dev", **lab.as_user())
    assert not is_listening(port)
    receipt = lab.json("show", "dev", **lab.as_user())
    assert (receipt["state"], receipt["ended_by"], receipt["exit_code"]) == ("exited", "stop", 3)
    assert receipt["complete"]
    assert denials_in(receipt) == trial.denials
    assert [each["exit_code"] for each in receipt["ran"]] == [3, 7, 0]
    assert receipt["leftovers"] == [leftover | {"killed": True}]
    held.assert_gone()


@pytest.mark.native
def test_what_stays_is_confined_and_recorded(lab):
    os.mkfifo(lab.root / "go", 0o666)
    lab.give(lab.root / "go")
    held = keep(lab, f"(read x <go; touch {lab.outside}/no; touch yes) >/dev/null 2>&1 &")
    (lab.root / "go").write_text("\n")
    wait_for(lambda: not held.work(), "the background job")
    wait_for(lambda: lab.json("show", held.id)["changed"], "the record")

    receipt = lab.json("show", held.id)
    assert (receipt["state"], receipt["settled"], receipt["ended_at"]) == ("kept", False, None)
    assert str(lab.root / "yes") in [each["path"] for each in receipt["changed"]]
    assert denials_in(receipt) == {("write", str(lab.outside / "no"))}
    assert not (lab.outside / "no").exists()
    assert succeed(lab, "exec", held.id, "--", "id", "-u").stdout == f"{lab.uid}\n", "it stays, though empty"


@pytest.mark.native
def test_exec_gives_the_commands_status_and_the_sessions_temporary_folder(lab):
    held = keep(lab, "echo kept >$TMPDIR/note")
    assert succeed(lab, "exec", held.id[:6], "--", "sh", "-c", "cat $TMPDIR/note").stdout == "kept\n"
    assert lab.fumehood("exec", "last", "--", "sh", "-c", "kill -9 $$").status == 137
    assert_explained(lab.fumehood("exec", held.id, "--", "no-such-program"), 127)
    assert_explained(lab.fumehood("exec", held.id, "--", lab.file("app/text")), 126)
    assert_explained(lab.fumehood("exec", "nothing", "--", "true"), 125)
    succeed(lab, "stop", held.id)
    assert_explained(lab.fumehood("exec", held.id, "--", "true"), 125, "not live")


@pytest.mark.native
def test_exec_joins_a_session_that_is_losing_events(lab):
    flood = "import os\nif not os.fork():\n os.closerange(0, 3)\n while True: os.mkdir('x'); os.rmdir('x')"
    run = lab.python(flood, flags=("--keep",), env={"FUMEHOOD_RING_KIB": "4"})
    for _ in range(5):
        succeed(lab, "exec", run.receipt["session"], "--", "true")
    assert Metrics(lab)("enforcement_up") == 1


@pytest.mark.native
def test_a_closed_terminal_leaves_a_kept_session_and_exec_brings_another(lab):
    master, terminal = os.openpty()
    with open(master, "rb", buffering=0) as screen:
        script = "setsid sh -c 'echo up; exec sleep 3000 >/dev/null 2>&1' & exec sleep 2000"
        client = lab.start(script, "--keep", **on_terminal(terminal))
        os.close(terminal)
        assert read_line(screen) == "up"
    client.wait(PATIENCE)
    held = Held.only(lab)
    receipt = lab.json("show", held.id)
    assert (receipt["state"], receipt["exit_code"], len(held.work())) == ("kept", 129, 1)

    master, terminal = os.openpty()
    with open(master, "rb", buffering=0) as screen:
        script = "test -t 0 && echo terminal >/dev/tty"
        succeed(lab, "exec", held.id, "--", "sh", "-c", script, **on_terminal(terminal))
        assert read_line(screen) == "terminal"
        os.close(terminal)


@pytest.mark.native
def test_what_serves_a_commands_terminal_is_no_leftover(lab):
    master, terminal = os.openpty()
    with open(master, "rb", buffering=0) as screen:
        client = lab.start("echo up; exec sleep 3000", "--keep", **on_terminal(terminal))
        os.close(terminal)
        assert read_line(screen) == "up"
        succeed(lab, "stop", "last")
        assert client.wait(PATIENCE) == 143
    receipt = lab.json("show", "last")
    assert (receipt["exit_code"], receipt["leftovers"]) == (143, [])


@pytest.mark.native
def test_stop_ends_a_running_command_and_those_who_joined(lab):
    first = lab.start("echo; exec sleep 3000", "--name", "busy")
    read_line(first.stdout)
    held = Held.only(lab)
    line = [FUMEHOOD, "exec", "busy", "--", "sh", "-c", "echo; exec sleep 3000"]
    with subprocess.Popen(
        line, env=lab.environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as second:
        read_line(second.stdout)
        live = lab.json("show", "busy")
        succeed(lab, "stop", "busy")
    assert (live["state"], live["exit_code"], live["ended_by"]) == ("running", None, None)
    assert live["ran"][0]["exit_code"] is None
    assert (first.wait(PATIENCE), second.returncode) == (143, 143)
    assert lab.json("show", "busy")["ended_by"] == "stop"
    held.assert_gone()
    assert "had ended" in succeed(lab, "stop", "busy").stderr


@pytest.mark.native
@pytest.mark.parametrize("is_abandoned", [False, True])
def test_stops_that_race_all_succeed_and_end_it_once(lab, is_abandoned):
    held = keep(lab)
    if is_abandoned:
        kill(held.supervisor)
    stops = [subprocess.Popen([FUMEHOOD, "stop", held.id], env=lab.environment) for _ in range(4)]
    assert [stop.wait(PATIENCE) for stop in stops] == [0] * 4
    assert Metrics(lab)("sessions_ended_total") == 1
    held.assert_gone()


@pytest.mark.native
@pytest.mark.parametrize("is_abandoned", [False, True])
def test_rm_needs_force_while_anything_lives(lab, is_abandoned):
    held = keep(lab, BACKGROUND)
    (pid,) = held.work()
    if is_abandoned:
        kill(held.supervisor)
    assert_explained(lab.fumehood("rm", held.id), 1, "--force")
    assert is_alive(pid)

    succeed(lab, "rm", "--force", held.id)
    assert not is_alive(pid)
    assert not list(lab.state.glob("sessions/*"))
    held.assert_gone()


@pytest.mark.native
def test_rm_deletes_one_ended_record(lab):
    gone, stays = (lab.run([*PYTHON, "-c", ""]).receipt["session"] for _ in range(2))
    succeed(lab, "rm", gone)
    assert [path.name for path in lab.state.glob("sessions/*")] == [stays]
    assert_explained(lab.fumehood("rm", gone), 2, "no session")
