"""`replay` against real sessions: its verdicts are the kernel's."""

import json
import subprocess

import pytest

from tests.lab import PYTHON, wait_for
from tests.machine import FUMEHOOD, PATIENCE

pytestmark = pytest.mark.user("nobody")

POLICY = """
[files]
deny_write = ["locked", ":roots/**/*.pem"]
deny_read = ["secret"]
[exec]
deny = ["od"]
"""
WORK = """
echo x > fine; mv fine moved; sed -i s/original/new/ notes; cat notes
echo x > locked/file; echo x > keys/a.pem; cat secret; od notes; echo x > ../app-old/out
"""


@pytest.fixture
def policy(lab):
    for name in ("notes", "locked/file", "keys/a.pem", "secret"):
        lab.file(f"app/{name}")
    return lab.file("app/policy.toml", POLICY)


def _refusals(lab, policy):
    """The status, and each refusal as (target, rule, whether it happened)."""
    done = lab.fumehood("replay", "last", "--json", "--policy", policy, cwd="/")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert {event["verdict"]["would"] for event in events} == {"refuse"}, done
    return done.status, {
        (
            each.get("target") or each.get("path") or each["exe"],
            each["verdict"]["rule"],
            each["verdict"]["happened"],
        )
        for each in events
    }


def _denials(run):
    return {(each["target"], each["rule"], not each["enforced"]) for each in run.receipt["denied"]}


def test_the_same_policy_refuses_what_the_kernel_refused(lab, policy):
    run = lab.run(WORK, "--policy", policy)
    assert len(_denials(run)) == 5 and (lab.root / "locked/file").read_text() == "original\n"
    assert _refusals(lab, policy) == (0, _denials(run))


def test_an_audited_run_agrees_with_its_replay(lab, policy):
    run = lab.run(WORK, "--policy", policy, "--audit")
    assert _denials(run) and (lab.root / "locked/file").read_text() == "x\n"
    assert _refusals(lab, policy) == (1, _denials(run))


@pytest.mark.native
def test_a_replay_foretells_the_kernel(lab, policy):
    lab.run(WORK, "--allow-write", lab.outside)
    status, foretold = _refusals(lab, policy)
    refused = {each[:2] for each in _denials(lab.run(WORK, "--policy", policy))}
    # A read that succeeds leaves no event.
    unseen = (f"{lab.root}/secret", f"deny-read {lab.root}/secret")
    assert (status, {each[:2] for each in foretold} | {unseen}) == (1, refused)


@pytest.mark.native
def test_max_execs_falls_on_the_same_program(lab):
    policy, work = (
        lab.file("policy.toml", "limits.max_execs = 3"),
        "/usr/bin/id; /usr/bin/env; /usr/bin/uname",
    )
    lab.run(work)
    _, foretold = _refusals(lab, policy)
    denials = _denials(lab.run(work, "--policy", policy))
    assert {each[:2] for each in foretold} == {each[:2] for each in denials}
    assert _refusals(lab, policy) == (0, denials)


@pytest.mark.native
def test_follow_prints_as_it_happens_and_ends_with_the_session(lab):
    source = "open('first', 'w'); input(); open('second', 'w')"
    client = lab.start([*PYTHON, "-c", source], stdin=subprocess.PIPE)
    wait_for(lambda: (lab.root / "first").exists(), "the command")
    assert "still live" in lab.fumehood("replay", "last").stdout
    command = [
        "timeout",
        str(PATIENCE),
        FUMEHOOD,
        "replay",
        "last",
        "--follow",
        "--json",
        "--kind",
        "create,end",
    ]
    with subprocess.Popen(command, env=lab.environment, stdout=subprocess.PIPE) as follower:
        assert json.loads(follower.stdout.readline())["path"] == f"{lab.root}/first"
        client.communicate("\n")
        rest = [json.loads(line) for line in follower.stdout]
    assert [event.get("path") for event in rest] == [f"{lab.root}/second", None]
    assert follower.returncode == 0
