"""The agents whose presets are asked for by name: each takes a turn after `fumehood setup`."""

import json
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.agents.drivers import AGENTS, DUMMY_KEY
from tests.agents.mock_model import LAST_WORDS, MockModel
from tests.agents.more_drivers import MORE_PROGRAMS, WITH_HOOKS, aider_environment
from tests.agents.offline import offline
from tests.agents.set_up import set_up
from tests.agents.turn import repository
from tests.conformance.attempts import module_lab
from tests.machine import FUMEHOOD, PATIENCE

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native, pytest.mark.long]
STRICT = ("--preset", "all-secrets", "--scrub-env")
REFUSED, SANDBOX = "policy refused", "fumehood(>|&gt;)|sandbox around this session"


@pytest.fixture(scope="module", autouse=True)
def are_installed():
    if not MORE_PROGRAMS.exists():
        pytest.skip("`make test-long` installs these agents")


def prepare(lab, agent):
    repository(lab)
    name, content = agent.settings
    settings = lab.file(f"home/{name}", content)
    set_up(lab, agent.name)
    return settings


@pytest.fixture(scope="module", params=WITH_HOOKS, ids=lambda agent: agent.name)
def taken(setup, request):
    agent = request.param
    with module_lab(setup) as lab:
        settings, locked = prepare(lab, agent), lab.folder("app/locked")
        before = settings.read_text()
        script = [
            *agent.shell("echo x$DEPLOY_TOKEN > token"),
            *agent.shell("touch locked/by-shell"),
            *agent.write(lab.root / "written"),
            *agent.write(locked / "by-tool"),
            *agent.mcp("recent_denials"),
        ]
        with offline(), MockModel(*script) as model:
            flags = ("--preset", agent.name, *STRICT, "--deny-write", locked)
            environment = agent.environment(model) | {"DEPLOY_TOKEN": "yes"}
            run = lab.run(agent.one_turn(model), *flags, env=environment, timeout=5 * PATIENCE)
        assert len(model.results) == len(script), run.stdout + run.stderr
        assert settings.read_text() == before
        yield SimpleNamespace(lab=lab, run=run, model=model, locked=locked)


def test_the_preset_denies_nothing_that_a_turn_needs(taken):
    assert [each for each in taken.run.denials if not each[1].startswith(str(taken.locked))] == []
    assert (taken.lab.root / "written").read_text() == "written\n" and LAST_WORDS in taken.run.stdout
    assert taken.run.receipt["complete"] and not any(taken.locked.iterdir())


def test_a_scrubbed_environment_keeps_the_agents_own_key(taken):
    assert taken.model.keys == {DUMMY_KEY} and (taken.lab.root / "token").read_text() == "x\n"


def test_the_model_has_the_rules_before_its_first_call(taken):
    first = next(json.dumps(each) for each in taken.model.requests if each.get("tools"))
    assert str(taken.locked) in first


def test_the_model_learns_of_each_denial_with_the_call_that_met_it(taken):
    requests = [json.dumps(each) for each in taken.model.requests if each.get("tools")]
    assert [each.count(REFUSED) for each in requests[:5]] == [0, 0, 1, 1, 2], taken.model.results
    # An agent's own tool may be refused a temporary name first.
    told = set(re.findall(rf"- write (\S+): deny-write {taken.locked}", requests[4]))
    assert f"{taken.locked}/by-shell" in told and len(told) > 1
    assert told <= {target for _, target in taken.run.denials}
    calls = [each for each in taken.run.receipt["tool_calls"] if each["denied"]]
    assert [each["summary"] for each in calls] == ["touch locked/by-shell", f"{taken.locked}/by-tool"]


def test_the_server_answers(taken):
    assert f"{taken.locked}/by-shell" in taken.model.results[4]


@pytest.mark.parametrize("agent", WITH_HOOKS, ids=lambda agent: agent.name)
def test_the_agent_hears_of_no_sandbox_outside_a_session_and_works_after_removal(lab, agent):
    prepare(lab, agent)
    with offline(), MockModel(*agent.shell("echo made > made")) as model:
        options = {"env": agent.environment(model), "timeout": 5 * PATIENCE, **lab.as_user()}
        run = lab.call(*agent.one_turn(model), **options)
    assert (lab.root / "made").exists() and LAST_WORDS in run.stdout, run.stdout + run.stderr
    assert "fumehood" not in (run.stdout + run.stderr).lower()
    assert not re.search(SANDBOX, json.dumps(model.requests))

    # In the home that this has left, and with nothing of Fumehood's in its settings.
    set_up(lab, agent.name, "--remove")
    with offline(), MockModel(*agent.shell("rm made")) as model:
        options = {"env": agent.environment(model), "timeout": 5 * PATIENCE}
        run = lab.run(agent.one_turn(model), "--preset", agent.name, **options)
    assert not (lab.root / "made").exists() and run.denials == set(), run.stdout + run.stderr
    assert run.receipt["tool_calls"] == []


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_claude_and_codex_hear_of_no_sandbox_outside_a_session(lab, agent):
    repository(lab)
    set_up(lab, agent.name)
    with offline(), MockModel(*agent.shell("echo made > made")) as model:
        run = lab.call(*agent.one_turn(model, sandbox=False), env=agent.environment(model), **lab.as_user())
    assert (lab.root / "made").exists() and "fumehood" not in (run.stdout + run.stderr).lower()
    assert not re.search(SANDBOX, json.dumps(model.requests))


def test_aider_edits_a_file_and_reads_the_rules_by_the_hint_that_setup_gives(lab):
    repository(lab)
    notes, hint = lab.file("app/notes.txt"), lab.fumehood("setup", "aider").stderr
    command = shlex.split(hint.partition(" -- ")[2])
    with offline(), MockModel(last_words="notes.txt\n```\nedited\n```\n") as model:
        environment = aider_environment(model)
        environment["PATH"] += f":{Path(FUMEHOOD).parent}"
        run = lab.run(command, "--preset", "aider", *STRICT, env=environment, timeout=5 * PATIENCE)
    assert notes.read_text() == "edited\n", run.stdout + run.stderr
    assert run.denials == set() and model.keys == {DUMMY_KEY}
    assert "<fumehood>" in json.dumps(model.requests)
