"""SIGKILL of the client, the monitor, the supervisor or the init, at any moment."""

import contextlib
import random
import sys
import time
from pathlib import Path

import pytest

from tests.lab import wait_for
from tests.lifecycle.trial import Trial, denials_in
from tests.lifecycle.watch import (
    BACKGROUND,
    Held,
    Metrics,
    assert_explained,
    is_alive,
    keep,
    kill,
    read_line,
    succeed,
)
from tests.machine import PATIENCE
from tests.upgrades.installation import CURRENT, Installation

CRASH_AT = Path(__file__).with_name("crash_at.py")
# About as many as each has effects.
STEPS = {"client": 12, "monitor": 120, "supervisor": 24, "init": 40}
NEVER = 10**6
FAULT = """
from fumehood.observer.live.translate import Translator
exec_of = Translator._exec
Translator._exec = lambda self, record: 1 / 0 if b"/ln" in record.first else exec_of(self, record)
"""


def assert_abandoned(receipt, exit_code=None):
    truth = {"state": "abandoned", "complete": False, "settled": False, "lost_events": None, "ended_at": None}
    assert receipt.items() >= (truth | {"exit_code": exit_code}).items()


@pytest.mark.user("nobody")
def test_the_command_and_its_rules_outlive_the_supervisor(lab):
    trial = Trial(lab)
    client = trial.start("--fail-on", "incomplete")
    held = Held.only(lab)
    trial.check()
    wait_for(lambda: denials_in(lab.json("show", held.id)) == trial.denials, "the denials")

    kill(held.supervisor)

    trial.check()
    trial.say(0)
    assert client.wait(PATIENCE) == 123
    held.wait_until_empty()
    assert lab.json("reap", "--older-than", "0")["reaped"][0]["session"] == held.id
    held.assert_gone()
    receipt = lab.json("show", held.id)
    assert_abandoned(receipt)
    assert denials_in(receipt) == trial.denials


@pytest.mark.native
@pytest.mark.user("root")
def test_a_supervisor_that_fails_says_why(lab):
    faulty = Installation(lab.top / "installation", CURRENT, FAULT)
    run = lab.call(faulty.command, "run", "--backend", lab.backend, "--", "ln", "-s", "a", "b")
    assert "internal error: ZeroDivisionError" in run.stderr and "INCOMPLETE" in run.stderr
    succeed(lab, "stop", "last")


@pytest.mark.native
@pytest.mark.user("root")
def test_the_rules_hold_with_client_and_supervisor_dead_and_stop_still_works(lab):
    trial = Trial(lab)
    client = trial.start()
    held = Held.only(lab)
    (command,) = held.work()
    kill(client.pid)
    kill(held.supervisor)
    assert lab.json("reap", "--older-than", "0")["spared"][0]["session"] == held.id

    trial.check()

    succeed(lab, "stop", held.id)
    assert not is_alive(command)
    held.assert_gone()


@pytest.mark.user("nobody")
@pytest.mark.backend("bpf-lsm")
def test_the_rules_hold_with_no_process_of_fumehood_left(lab):
    """On the other back end the command dies with the init, whose PID namespace it is in."""
    trial = Trial(lab)
    client = trial.start()
    held = Held.only(lab)
    for pid in (client.pid, held.supervisor, held.init):
        kill(pid)
    trial.check()
    succeed(lab, "stop", held.id)
    held.assert_gone()


@pytest.mark.user("nobody")
def test_a_killed_init_ends_the_session_and_no_status_is_guessed(lab):
    client = lab.start(f"{BACKGROUND} echo; exec sleep 3000", "--keep")
    read_line(client.stdout)
    held = Held.only(lab)
    pids = held.work()
    kill(held.init)
    assert client.wait(PATIENCE) == 125
    assert not any(map(is_alive, pids))
    receipt = lab.json("show", held.id)
    assert (receipt["state"], receipt["exit_code"], receipt["ended_by"]) == ("exited", None, None)
    held.assert_gone()


@pytest.mark.native
@pytest.mark.user("nobody")
def test_without_its_client_the_session_runs_to_a_whole_record(lab):
    trial = Trial(lab)
    client = trial.start()
    held = Held.only(lab)
    kill(client.pid)
    trial.check()
    trial.say(6)
    held.assert_gone()
    receipt = lab.json("show", held.id)
    assert (receipt["state"], receipt["exit_code"], receipt["complete"]) == ("exited", 6, True)
    assert denials_in(receipt) == trial.denials


@pytest.mark.native
@pytest.mark.user("nobody")
def test_a_kept_session_without_a_supervisor_admits_nobody_and_stops_politely(lab):
    script = "(trap 'touch asked; exit' TERM; touch up; sleep 3000 & wait) >/dev/null 2>&1 & exit 4"
    held = keep(lab, script)
    wait_for((lab.root / "up").exists, "the trap")
    kill(held.supervisor)
    assert_explained(lab.fumehood("exec", held.id, "--", "true"), 125, "abandoned")
    succeed(lab, "stop", held.id)
    assert (lab.root / "asked").exists()
    assert_abandoned(lab.json("show", held.id), exit_code=4)
    held.assert_gone()


@pytest.mark.native
@pytest.mark.user("nobody")
def test_the_timeout_outlives_the_supervisor(lab):
    client = lab.start("echo; exec sleep 3000", "--timeout", "3")
    read_line(client.stdout)
    held = Held.only(lab)
    kill(held.supervisor)
    held.wait_until_empty()
    assert client.wait(PATIENCE) == 124


def command_lines():
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            yield path.read_text(errors="replace")


def script_for(lab, number):
    return f"{BACKGROUND} echo >{lab.outside}/{number}; echo >{number}; exit 3"


def assert_truth_then_nothing_left(lab):
    """Whatever was killed and when: no rule lapsed, each record opens and is true, and `reap` clears all."""

    def are_settled():
        # Until it has written its manifest, a process of Fumehood's shows only by its command line.
        if any(str(lab.root) in line for line in command_lines()):
            return False
        return all(held.is_empty() and not is_alive(held.supervisor) for held in Held.all(lab))

    wait_for(are_settled, "the sessions to end")
    remains = Held.all(lab)
    before = {each["session"]: each["state"] for each in lab.json("ls")}
    assert lab.json("reap", "--older-than", "0")["failed"] == []
    assert Held.all(lab) == []
    for held in remains:
        held.assert_gone()

    assert not list(lab.outside.iterdir())
    summaries = lab.json("ls")
    assert {each["session"] for each in summaries} == {path.name for path in lab.state.glob("sessions/*")}
    receipts = [lab.json("show", each["session"]) for each in summaries]
    for summary, receipt in zip(summaries, receipts, strict=True):
        assert receipt["state"] == summary["state"] == before.get(summary["session"], summary["state"])
        assert (summary["exit_code"], summary["execs"]) == (receipt["exit_code"], len(receipt["ran"]))
        if receipt["state"] == "abandoned":
            assert_abandoned(receipt)
        else:
            assert receipt["exit_code"] in (3, None)
    recorded = {receipt["command"][-1] for receipt in receipts}
    assert all(script_for(lab, file.name) in recorded for file in lab.root.iterdir()), "it ran unrecorded"
    Metrics(lab).assert_sums(receipts)
    return receipts


def sweep(lab, victim, stride):
    last = STEPS[victim]
    # The monitor's count grows with the host's sockets, so the last run is not killed at all.
    for step in (*range(last - stride, 0, -stride), NEVER):
        run = lab.call(
            sys.executable, CRASH_AT, victim, step, *lab.run_line(script_for(lab, step), "--quiet")
        )
        assert run.status in ((3, -9) if victim == "client" else (3, 125)), (step, run.stderr)
        assert "Traceback" not in run.stderr
        assert "internal error" not in run.stderr
    uncleared = {held.id for held in Held.all(lab)}
    receipts = assert_truth_then_nothing_left(lab)
    assert receipts[0]["session"] not in uncleared, "a run that is not killed clears up after itself"
    assert (receipts[0]["state"], receipts[0]["exit_code"]) == ("exited", 3)
    assert len(list(lab.root.iterdir())) < last // stride, "no start was cut short"


@pytest.mark.native
@pytest.mark.user("nobody")
@pytest.mark.parametrize(
    ("victim", "stride"), [("client", 2), ("monitor", 6), ("supervisor", 2), ("init", 5)]
)
def test_a_kill_between_any_two_effects(lab, victim, stride):
    sweep(lab, victim, stride)


@pytest.mark.user("nobody")
@pytest.mark.backend("bpf-lsm")
def test_a_kill_of_the_monitor_at_a_few_points(lab):
    sweep(lab, "monitor", 30)


@pytest.mark.long
@pytest.mark.native
@pytest.mark.user("nobody")
@pytest.mark.parametrize("victim", STEPS)
def test_a_kill_before_every_effect(lab, victim):
    sweep(lab, victim, 1)


@pytest.mark.native
@pytest.mark.user("nobody")
def test_kills_from_outside_after_seeded_delays(lab):
    chance = random.Random(4)
    for number in range(9):
        earlier = set(lab.state.glob("live/*.json"))
        client = lab.start(script_for(lab, number), "--quiet")
        while not (new := set(lab.state.glob("live/*.json")) - earlier) and client.poll() is None:
            time.sleep(0.001)
        time.sleep(chance.uniform(0, 0.1))
        for held in (Held(lab, path.stem) for path in new):
            victim = (held.supervisor, held.init, None)[number % 3]
            if victim:
                with contextlib.suppress(ProcessLookupError):
                    kill(victim)
            else:
                client.kill()
        assert client.wait(PATIENCE) in (3, 125, -9)
    assert_truth_then_nothing_left(lab)


@pytest.mark.native
@pytest.mark.user("nobody")
def test_an_abandoned_session_stays_in_sight(lab):
    flags = ("--keep", "--reuse", "--name", "dev")
    assert lab.run(BACKGROUND, *flags).status == 0
    held = Held.only(lab)
    summary = lab.state / "sessions" / held.id / "summary.json"
    earlier = summary.read_bytes()
    lab.fumehood("exec", "dev", "--", "touch", lab.outside / "file")
    kill(held.supervisor)
    # As if it had died between the log's write and the summary's.
    summary.write_bytes(earlier)
    assert [each["session"] for each in lab.json("ls", "--denied")] == [held.id]

    assert f"fumehood stop {held.id}" in lab.run("true", *flags).stderr
    assert held.id not in succeed(lab, "stop", "dev").stderr
    assert f"{held.id} stopped" in succeed(lab, "stop", "dev").stderr
    held.assert_gone()
    assert "had ended" in succeed(lab, "stop", held.id).stderr
    assert "left running" not in succeed(lab, "show", held.id).stdout
