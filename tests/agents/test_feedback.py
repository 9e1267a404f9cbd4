"""The real agents, set up as docs/guides/agent-feedback.md says, and what their model gets to see."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.agents.drivers import Claude, Codex
from tests.agents.mock_model import Call
from tests.agents.person import settle
from tests.agents.set_up import set_up
from tests.agents.turn import repository, take_turn
from tests.conformance.attempts import module_lab

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]
COMMANDS = ("sort notes.txt > sorted", "echo a > first", "echo b > second; true", "echo c > after")


def seen_after(turn, count):
    """What is new to the model once it has that many results."""

    def conversation(number):
        texts = (json.dumps(request["messages"]) for request in turn.model.requests if request.get("tools"))
        return next(text for text in texts if text.count('"type": "tool_result"') == number)

    return conversation(count).rpartition('"type": "tool_use"')[2]


@pytest.fixture(scope="module")
def claude(setup):
    with module_lab(setup) as lab:
        repository(lab)
        set_up(lab, "claude")
        agent, notes = Claude(), lab.file("app/notes.txt")
        denies = [f"--deny-write={lab.file(f'app/{name}')}" for name in ("first", "second")]
        script = [
            *(call for command in COMMANDS for call in agent.shell(command)),
            *agent.edit(notes, "original", "content-of-a-file"),
            *agent.mcp("check_path", action="write", target="first"),
            # The user has not allowed this tool.
            Call("WebFetch", {"url": "http://localhost/", "prompt": "any"}),
            *agent.shell("echo d > last"),
        ]
        yield take_turn(lab, agent, script, *denies, sandbox=True)


def test_claude_has_the_policy_before_its_first_call(claude):
    assert "<fumehood>" in seen_after(claude, 0) and f"{claude.lab.root}/first" in seen_after(claude, 0)


def test_claude_learns_each_denial_once_whether_or_not_the_call_failed(claude):
    root = claude.lab.root
    told = [
        [name for name in ("first", "second") if f"deny-write {root}/{name}" in seen_after(claude, count)]
        for count in (1, 2, 3, 4)
    ]
    assert told == [[], ["first"], ["second"], []]
    assert [(root / name).read_text() for name in ("first", "second", "after")] == [
        *["original\n"] * 2,
        "c\n",
    ]
    assert claude.run.denials == {("write", f"{root}/first"), ("write", f"{root}/second")}


def test_the_receipt_groups_effects_by_claudes_calls(claude):
    root, receipt = claude.lab.root, claude.run.receipt
    calls = {each["id"]: each for each in receipt["tool_calls"]}
    assert [calls[f"toolu_{number}"]["summary"] for number in range(4)] == list(COMMANDS)
    (sort,) = (each["id"] for each in receipt["ran"] if each["argv"] == ["sort", "notes.txt"])
    assert [name for name, each in calls.items() if sort in each["ran"]] == ["toolu_0"]
    for path, caller in (("sorted", 0), ("after", 3), ("notes.txt", 5), ("last", 8)):
        callers = [name for name, each in calls.items() if f"{root}/{path}" in each["changed"]]
        assert callers == [f"toolu_{caller}"], path
    denied = {name: each["denied"] for name, each in calls.items() if each["denied"]}
    assert denied == {"toolu_1": [f"{root}/first"], "toolu_2": [f"{root}/second"]}


def test_no_content_of_a_file_is_recorded(claude):
    assert (claude.lab.root / "notes.txt").read_text() == "content-of-a-file\n"
    log = claude.lab.fumehood("replay", claude.run.receipt["session"], "--json").stdout
    assert "toolu_5" in log and "content-of-a-file" not in log


def test_claudes_call_of_an_mcp_tool_is_answered_and_marked(claude):
    assert f"deny-write {claude.lab.root}/first" in claude.model.results[6]
    tools = {each["id"]: each["tool"] for each in claude.run.receipt["tool_calls"]}
    assert tools["toolu_6"] == "mcp__fumehood__check_path"


def test_the_hook_grants_claude_no_permission(claude):
    assert "permission" in claude.model.results[7]


def test_codex_hears_of_a_denial_and_uses_every_tool(lab):
    repository(lab)
    set_up(lab, "codex")
    # The script calls the server at once, and Codex waits only for one that is required.
    config = lab.home / ".codex/config.toml"
    config.write_text(config.read_text().replace('args = ["mcp"]', 'args = ["mcp"]\nrequired = true'))
    agent, locked = Codex(), lab.file("app/locked")
    script = [
        *agent.mcp("policy"),
        *agent.mcp("check_path", action="write", target="made"),
        *agent.shell("echo made > made; echo changed > locked"),
        *agent.mcp("recent_denials"),
        *agent.mcp("receipt"),
        *agent.mcp("ask_user", question="May I change locked?"),
    ]
    with ThreadPoolExecutor() as person:
        answered = person.submit(settle, lab, "answer", "Leave it be.")
        turn = take_turn(lab, agent, script, "--deny-write", locked, sandbox=True)
    policy, check, _, denials, receipt, answer = turn.model.results
    requests = list(map(json.dumps, turn.model.requests))
    assert "<fumehood>" in requests[0]
    assert ["policy refused" in each for each in requests[:4]] == [False, False, False, True]
    assert f"- write {locked}: deny-write {locked}" in requests[3]
    assert "<fumehood>" in policy and f"allowed: write {lab.root}/made" in check
    assert f"deny-write {locked}" in denials and f"{lab.root}/made" in receipt
    assert "May I change locked?" in str(answered.result()) and "Leave it be." in answer
    assert locked.read_text() == "original\n" and turn.run.denials == {("write", str(locked))}
