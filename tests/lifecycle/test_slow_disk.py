"""The fork that writes a session's summary and counters, while the disk keeps it waiting."""

import fcntl
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from fumehood.service.record_files import clearing_lock
from fumehood.state.folder import StateFolder
from tests.lab import wait_for
from tests.lifecycle.watch import Held, Metrics, is_alive, kill, read_line, succeed
from tests.machine import FUMEHOOD, PATIENCE

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]


class Agent:
    def __init__(self, lab):
        self.lab = lab
        self.client = lab.start('echo; while read name; do mkdir "$name"; done', stdin=subprocess.PIPE)
        read_line(self.client.stdout)
        self.held = Held.only(lab)
        wait_for(lambda: Metrics(lab)("execs_total") == 1 and not self.writers(), "the first figures")

    def writers(self):
        """The monitor's children, but for the supervisor and the init."""
        pid = self.held.monitor
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()][2:]

    def wait_for_log(self, text):
        log = self.lab.state / f"sessions/{self.held.id}/effects.jsonl"
        wait_for(lambda: text in log.read_text(), f"the log to have {text}")

    def make(self, name):
        print(name, file=self.client.stdin, flush=True)
        self.wait_for_log(f'"{self.lab.root}/{name}"')

    def end_input(self):
        self.client.stdin.close()
        self.client.stdin = None

    @contextmanager
    def slow_disk(self):
        """Yields a wait for the writer to be held up: whoever opens a leased file for writing is."""
        leased, draft = self.lab.file("leased", ""), self.lab.state / f"metrics/{self.held.id}.counters.new"
        with open(os.open(leased, os.O_RDONLY)) as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            # The name is taken for the moment that a write lasts.
            wait_for(lambda: subprocess.run(["ln", leased, draft]).returncode == 0, "the draft's name")
            yield lambda: wait_for(
                lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) == fcntl.F_UNLCK, "the writer to wait"
            )


@pytest.mark.parametrize("fate", ["goes on", "is killed", "outlasts the command"])
def test_events_are_logged_while_the_writer_waits(lab, fate):
    agent = Agent(lab)
    with agent.slow_disk() as wait_for_writer:
        agent.make("first")
        wait_for_writer()
        agent.make("second")
        assert Metrics(lab)("execs_total") < 3
        if fate == "is killed":
            os.kill(agent.writers()[0], signal.SIGKILL)
        elif fate == "outlasts the command":
            agent.end_input()
            agent.wait_for_log('{"kind":"end"')
    wait_for(lambda: Metrics(lab)("execs_total") == 3, "the figures to catch up")
    agent.client.communicate()
    assert (agent.client.returncode, Metrics(lab)("execs_total")) == (0, 3)
    agent.held.assert_gone()


def test_events_are_logged_while_an_ended_exec_waits_for_its_figures(lab):
    agent = Agent(lab)
    with agent.slow_disk() as wait_for_writer:
        joined = lab.launch([FUMEHOOD, "exec", agent.held.id, "--", "true"])
        wait_for_writer()
        agent.make("meanwhile")
        assert (joined.poll(), Metrics(lab)("execs_total")) == (None, 1)
    assert joined.wait(PATIENCE) == 0
    assert Metrics(lab)("execs_total") >= 2
    agent.client.communicate()
    assert Metrics(lab)("execs_total") == 3


def test_no_write_lands_while_a_reaper_is_at_work(lab):
    agent = Agent(lab)
    with clearing_lock(StateFolder(str(lab.state)), agent.held.id):
        agent.make("first")
        wait_for(agent.writers, "the writer")
        writer = agent.writers()[0]
        wait_for(
            lambda: f"-> POSIX  ADVISORY  WRITE {writer} " in Path("/proc/locks").read_text(), "its wait"
        )
        assert Metrics(lab)("execs_total") == 1
        kill(agent.held.supervisor)
        wait_for(lambda: not is_alive(writer), "the writer to die with it")
    agent.client.communicate()
    agent.held.wait_until_empty()
    succeed(lab, "reap", "--older-than", "0")
    assert Metrics(lab)("execs_total") == 2
    agent.held.assert_gone()


LATE_FORK = """
import os, sys, time
from fumehood.service.workers import WorkerProcesses

parent, is_orphaned = os.getpid(), sys.argv[1] == "True"
def dawdle():
    while is_orphaned and os.getppid() == parent:
        time.sleep(0.01)
os.register_at_fork(after_in_child=dawdle)
output, helpers = os.dup(1), WorkerProcesses()
helper = helpers.fork([output], lambda: os.write(output, b"worked"))
is_orphaned or helpers.outcome(helper, wait=True)
"""


@pytest.mark.parametrize(("is_orphaned", "output"), [(False, b"worked"), (True, b"")])
def test_a_fork_that_is_orphaned_before_its_first_step_does_nothing(is_orphaned, output):
    command = [sys.executable, "-I", "-c", LATE_FORK, str(is_orphaned)]
    assert subprocess.check_output(command, timeout=PATIENCE) == output
