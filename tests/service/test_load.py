"""Many callers, stalled callers, a service that dies under them, and what one user may take."""

import os
import random
import socket
import sys
import time

import pytest

from tests.lab import wait_for
from tests.lifecycle.watch import Held, Metrics, assert_explained, keep, kill, read_line
from tests.machine import FUMEHOOD, PATIENCE
from tests.service.helpers import OTHER
from tests.upgrades.installation import CURRENT, Installation

pytestmark = [pytest.mark.user("member"), pytest.mark.native]

_STALL = """
import socket, sys, time
held = [socket.socket(socket.AF_UNIX) for _ in range(int(sys.argv[2]))]
for each in held:
    each.connect(sys.argv[1])
held[0].send(b"\\x40\\0\\0\\0[")
print(flush=True)
time.sleep(300)
"""


def stall(lab, connections):
    line = [*lab.as_member(), sys.executable, "-Sc", _STALL, str(lab.service.socket), str(connections)]
    read_line(lab.launch(line).stdout)


def other_runs(lab):
    return lab.member("run", "--backend", lab.backend, "--", "true", uid=OTHER)


@pytest.mark.parametrize("count", [8, pytest.param(100, marks=pytest.mark.long)])
def test_many_starts_at_once_beside_a_client_that_stalls(lab, count):
    stall(lab, 3)
    clients = [lab.start(f"touch {number} {lab.outside}/no; exit 3", "--quiet") for number in range(count)]
    assert [each.wait(5 * PATIENCE) for each in clients] == [3] * count
    assert (len(list(lab.root.iterdir())), list(lab.outside.iterdir()), Held.all(lab)) == (count, [], [])
    assert Metrics(lab)("denials_total") == count


def test_one_users_connections_leave_room_for_the_others(lab):
    lab.serve("--max-sessions", "1")
    stall(lab, 129)
    assert_explained(lab.run("true"), 125, "129 sessions and connections")
    assert other_runs(lab).status == 0


def test_a_start_runs_whole_or_not_at_all_when_the_service_is_killed(lab):
    chance = random.Random(17)
    for number in range(6):
        lab.serve()
        client = lab.start(f"touch {number}; exit 3", "--quiet")
        time.sleep(chance.uniform(0, 0.25))
        kill(lab.service.process.pid)
        assert client.wait(PATIENCE) == (3 if (lab.root / str(number)).exists() else 125)
    wait_for(lambda: not Held.all(lab), "all to be cleared up")
    summaries = lab.json("ls")
    assert [each["exit_code"] for each in summaries] == [3] * len(list(lab.root.iterdir()))


def test_the_service_takes_up_a_new_installation_by_itself(lab):
    installed = Installation(lab.top / "installation", CURRENT)
    lab.serve(command=installed.command)
    held = keep(lab)
    installed.upgrade()
    (installed.site / "fumehood/base/version.py").write_text('VERSION = "9.9.9"\n')
    assert_explained(lab.run("true"), 125, "the service is of Fumehood 9.9.9")
    assert (
        lab.call(*lab.as_member(), installed.command, "run", "--backend", lab.backend, "--", "true").status
        == 0
    )
    assert lab.member("exec", held.id, "--", "touch", lab.outside / "no").status == 1
    lab.service.process.terminate()
    assert lab.service.process.wait(PATIENCE) == 0 and not lab.service.socket.exists()


def test_sessions_and_pinned_memory_are_capped_for_each_user(lab):
    lab.serve("--max-sessions", "2", "--max-pinned", "3M")
    small, large = ({"FUMEHOOD_RING_KIB": size} for size in ("64", "4096"))
    assert_explained(lab.run("touch ran", env=large), 125, "would pin 4.", "--max-pinned")
    first, _ = (lab.run("true", "--keep", env=small).receipt["session"] for _ in range(2))
    assert_explained(lab.run("touch ran", env=small), 125, "live sessions", "--max-sessions")
    assert not (lab.root / "ran").exists() and len(Held.all(lab)) == 2
    lab.environment |= small
    assert other_runs(lab).status == 0
    assert lab.member("stop", first).status == 0
    assert lab.run("true").status == 0


def test_records_are_capped_for_each_user(lab):
    lab.serve("--max-disk", "2M")
    # Its size is looked at once a second.
    churn = "for _ in range(4_500): os.mknod('a' * 250); os.unlink('a' * 250)"
    run = lab.python(f"import os, time\n{churn}\ntime.sleep(2)\n{churn}")
    assert any("their share of the disk" in gap["text"] for gap in run.receipt["gaps"]), run.stderr
    assert_explained(lab.run("touch ran"), 125, "your records fill the 2.0 MiB", "fumehood rm")
    assert other_runs(lab).status == 0
    assert lab.member("rm", run.receipt["session"]).status == 0
    lab.file("app/large", os.urandom(3 << 20))
    assert_explained(lab.run("true", "--snapshot", "--quiet"), 125, "your records fill")
    assert lab.run("true").status == 0


def test_a_second_service_does_not_take_the_socket(lab):
    lab.serve("--responders", "61020")
    os.mkfifo(fifo := lab.top / "fifo")
    for path, words in ((lab.service.socket, "listens on"), (fifo, "is no socket")):
        assert_explained(lab.fumehood("serve", "--socket", path, "--group", lab.gid), 2, words)
    assert fifo.is_fifo() and (lab.state / "responders").read_text() == "61020"
    assert_explained(lab.call(*lab.as_member(), FUMEHOOD, "serve"), 2, "must run as root")
    with socket.socket(socket.AF_UNIX) as client:
        assert client.connect_ex(str(lab.service.socket)) == 0
