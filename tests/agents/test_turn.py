"""`fumehood run -- AGENT` in a fresh home, through a turn that runs a command and edits a file."""

import os

import pytest

from tests.agents.drivers import AGENTS, DUMMY_KEY
from tests.agents.mock_model import LAST_WORDS
from tests.agents.turn import repository, take_turn
from tests.conformance.attempts import module_lab
from tests.machine import GUEST

# Under emulation a turn takes half a minute.
pytestmark = [pytest.mark.user("nobody"), *([pytest.mark.long] if GUEST else [])]
CASES = {
    f"{agent.name}-{name}": (agent, sandbox)
    for agent in AGENTS
    for name, sandbox in (("plain", False), ("sandboxed", True))
}
COMMAND = "sort notes.txt > sorted; readlink /proc/self/ns/user > namespace; echo ${DEPLOY_TOKEN:-no} > token"


def changed_files(receipt):
    return {each["path"]: each["change"] for each in receipt["changed"] if each["type"] != "folder"}


@pytest.fixture(scope="module", params=CASES)
def turn(setup, request):
    agent, sandbox = CASES[request.param]
    with module_lab(setup) as lab:
        repository(lab)
        script = [*agent.shell(COMMAND), *agent.edit(lab.file("app/notes.txt"), "original", "edited")]
        turn = take_turn(lab, agent, script, "--scrub-env", sandbox=sandbox, env={"DEPLOY_TOKEN": "yes"})
        turn.agent, turn.sandbox = agent, sandbox
        yield turn


def test_the_turn_is_done_under_the_implied_preset_without_a_denial(turn):
    assert turn.run.receipt["denied"] == []
    assert (turn.lab.root / "sorted").read_text() == "original\n"
    assert (turn.lab.root / "notes.txt").read_text() == "edited\n"
    assert LAST_WORDS in turn.run.stdout and f"preset {turn.agent.name}" in turn.run.stderr


def test_the_inner_sandbox_is_on_when_asked_for(turn):
    has_own_namespace = (turn.lab.root / "namespace").read_text() != os.readlink("/proc/self/ns/user") + "\n"
    assert has_own_namespace == turn.sandbox


def test_the_receipt_matches_the_disk(turn):
    receipt = turn.run.receipt
    assert receipt["complete"] and receipt["settled"]
    assert changed_files(receipt) == turn.on_disk
    assert ["sort", "notes.txt"] in [each["argv"] for each in receipt["ran"]]
    assert [each["target"] for each in receipt["connected"] if each["protocol"] == "tcp"] == [
        turn.model.address
    ]


def test_an_ordinary_turn_opens_no_secret_but_the_agents_own(turn):
    assert [each["path"] for each in turn.run.receipt["read"] if not each["expected"]] == []


def test_a_scrubbed_environment_keeps_the_agents_own_key(turn):
    assert turn.model.keys == {DUMMY_KEY}
    assert (turn.lab.root / "token").read_text() == "no\n"


@pytest.mark.native
@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_an_audit_changes_nothing_for_a_sandboxed_agent(lab, agent):
    repository(lab)
    turn = take_turn(lab, agent, agent.shell("echo made > made"), "--audit", sandbox=True)
    assert (lab.root / "made").exists(), turn.model.results
    assert changed_files(turn.run.receipt) == turn.on_disk
    assert turn.run.receipt["denied"] == [] and turn.run.receipt["complete"]
