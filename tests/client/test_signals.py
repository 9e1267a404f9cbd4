"""Signals reach the command once, and its own reach nothing outside."""

import os
import signal

import pytest

from tests.lab import PYTHON, wait_for

PASSED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
# Blocked signals wait in the kernel, so a second of a kind would show before the next kind.
ECHO = """
import signal, sys
wanted = {*map(int, sys.argv[1:]), signal.SIGALRM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGALRM:
    print(int(number), flush=True)
"""


def default_signals():
    """The tests themselves may run under nohup, or in the background."""
    for number in PASSED:
        signal.signal(number, signal.SIG_DFL)


@pytest.mark.native
@pytest.mark.user("nobody")
def test_each_is_passed_on_once(lab):
    command = [*PYTHON, "-c", ECHO, *map(int, PASSED)]
    client = lab.start(command, process_group=0, preexec_fn=default_signals)
    assert client.stdout.readline() == "ready\n"
    for send in (os.kill, os.killpg):
        for number in PASSED:
            send(client.pid, number)
            assert int(client.stdout.readline()) == number
    client.send_signal(signal.SIGALRM)
    assert (client.stdout.read(), client.wait()) == ("", 0)


@pytest.mark.native
@pytest.mark.user("nobody")
def test_ignored_signals_stay_ignored(lab):
    script = "grep SigIgn /proc/$$/status; read line; echo $line"
    bare = lab.call("nohup", "sh", "-c", script).stdout.splitlines()[0]
    reader, writer = os.pipe()
    ignore = lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)  # noqa: E731
    client = lab.start(script, stdin=reader, preexec_fn=ignore)
    assert client.stdout.readline().strip() == bare
    client.send_signal(signal.SIGHUP)
    os.write(writer, b"alive\n")
    assert (client.stdout.read(), client.wait()) == ("alive\n", 0)
    os.close(reader)
    os.close(writer)


@pytest.mark.native
@pytest.mark.user("nobody")
def test_a_signal_during_the_start_is_not_lost(lab):
    client = lab.start(["sleep", "600"])
    wait_for(lambda: any(lab.state.glob("live/*.lock")), "the session to begin")
    client.terminate()
    assert client.wait(60) == 128 + signal.SIGTERM
    assert lab.json("show", "last")["ended_by"] == "signal"


@pytest.mark.native
@pytest.mark.user("nobody")
def test_stop_and_continue_without_a_terminal(lab):
    script = "echo ready; until [ -e go ]; do sleep 0.02; done"
    client = lab.start(["bash", "-c", script], "--user", "root", "--root", lab.top, process_group=0)
    assert client.stdout.readline() == "ready\n"
    client.send_signal(signal.SIGTSTP)
    assert os.WSTOPSIG(os.waitpid(client.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
    (lab.root / "go").touch()
    client.send_signal(signal.SIGCONT)
    assert client.wait(60) == 0


@pytest.mark.user("root")
def test_kill_0_reaches_nothing_outside(lab):
    around = 'trap "echo reached" TERM; "$@"; echo $?'
    run = lab.call("sh", "-c", around, "sh", *lab.run_line("kill 0; sleep 600"), start_new_session=True)
    assert (run.status, run.stdout) == (0, "143\n")
    assert "was killed" in run.stderr
