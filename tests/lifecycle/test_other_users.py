"""A user cannot join, stop or read another user's session, and no session can do so to any other."""

import json

import pytest

from tests.lab import PYTHON
from tests.lifecycle.watch import BACKGROUND, assert_explained, is_alive, keep
from tests.machine import FUMEHOOD

STRANGER = {"user": "daemon", "group": "daemon", "extra_groups": []}
# Goes past the command line, which would refuse first. Prints what it got.
INTRUDER = """
import json, os, signal, socket, struct, sys
control, log, *pids = sys.argv[1:]

def ask(kind):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(control)
        body = json.dumps([kind, {}]).encode()
        client.sendall(struct.pack("<I", len(body)) + body)
        answer = client.recv(4096)
        return b"admitted" in answer or b"finished" in answer

def works(act, *arguments):
    try:
        return act(*arguments) is not False
    except OSError:
        return False

got = {"read": works(open, log), "join": works(ask, "join")}
got["signal"] = any(works(os.kill, int(pid), signal.SIGWINCH) for pid in pids)
got["stop"] = works(ask, "stop")
print(json.dumps([name for name, has_worked in got.items() if has_worked]))
"""


def intruder(held):
    state = held.lab.state
    targets = (state / f"live/{held.id}.socket", state / f"sessions/{held.id}/effects.jsonl")
    return [*PYTHON, "-c", INTRUDER, *targets, held.supervisor, *held.pids()]


@pytest.mark.native
@pytest.mark.user("nobody")
def test_another_user_gets_nothing_and_the_owner_all(lab):
    held = keep(lab, BACKGROUND, "--name", "mine")
    assert lab.json("ls", **STRANGER) == []
    for reference in (held.id, "mine", "last"):
        assert_explained(lab.fumehood("show", reference, **STRANGER), 2, "no session")
    for command in ("inspect", "stop", "rm"):
        assert_explained(lab.fumehood(command, held.id, **STRANGER), 2, "no session")
    assert_explained(lab.fumehood("exec", held.id, "--", "true", **STRANGER), 125, "no session")
    log = lab.state / "sessions" / held.id / "effects.jsonl"
    assert_explained(lab.fumehood("show", log, **STRANGER), 2, "Permission denied")
    # The supervisor asks who calls, whatever the socket's mode.
    (lab.state / f"live/{held.id}.socket").chmod(0o666)
    assert json.loads(lab.call(*intruder(held), **STRANGER).stdout) == []
    assert is_alive(held.supervisor)

    assert json.loads(lab.call(*intruder(held), **lab.as_user()).stdout) == ["read", "join", "signal", "stop"]
    held.assert_gone()


@pytest.mark.user("root")
def test_no_session_reaches_another_even_as_uid_0(lab):
    held = keep(lab)
    pids = held.work()
    assert json.loads(lab.run(intruder(held)).stdout) == []

    elsewhere = ("--state-dir", lab.top / "other-state", "--allow-socket", lab.state / "live")
    assert json.loads(lab.run(intruder(held), *elsewhere).stdout) == []
    assert held.work() == pids


@pytest.mark.native
def test_the_command_line_refuses_from_inside_a_session(lab):
    held = keep(lab)
    for elsewhere in ((), ("--state-dir", lab.top / "other-state")):
        assert_explained(lab.run([FUMEHOOD, "stop", held.id], "--quiet", *elsewhere), 2)
        assert_explained(lab.run([FUMEHOOD, "exec", held.id, "--", "true"], "--quiet", *elsewhere), 125)
    assert len(lab.json("show", held.id)["ran"]) <= 2
    assert held.work()
