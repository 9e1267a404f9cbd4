"""`fumehood hook` on its own: whatever it is given, the agent must be able to carry on."""

import json
import os
import random
import re
import select
import signal
import subprocess

import pytest

from fumehood.base.errors import FumehoodError
from fumehood.cli.agent import hook_events
from fumehood.protocol.agent_calls import MAX_REQUEST
from tests.lab import PYTHON, wait_for
from tests.machine import FUMEHOOD, PATIENCE

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]
HOOK = f"env -i {FUMEHOOD} hook claude"


def event(name, **tool_input):
    call = {"tool_use_id": "call", "tool_name": "Bash", "tool_input": tool_input}
    return json.dumps({"hook_event_name": name, **call})


def test_bad_input_gives_status_0_and_no_answer(lab):
    bad = ["", "{", "[]", "null", "[" * 100_000, b"\xff\0", '{"hook_event_name": "PreToolUse"}']
    for number, content in enumerate(bad):
        lab.file(f"app/bad-{number}", content)
    lab.file("app/unknown", event("Stop"))
    lab.file("app/good", event("SessionStart"))
    run = lab.run(
        f"for name in bad-* /dev/zero unknown good; do {HOOK} < $name; echo $?; done; {HOOK} <&-; echo $?",
        "--quiet",
    )
    *statuses, answer, good, closed = run.stdout.splitlines()
    assert [*statuses, good, closed] == ["0"] * (len(bad) + 4)
    assert "<fumehood>" in json.loads(answer)["hookSpecificOutput"]["additionalContext"]
    assert "64 MiB" in run.stderr and "internal error" not in run.stderr
    assert run.receipt["tool_calls"] == run.receipt["denied"] == []


@pytest.mark.parametrize("flags", [(), ("--coarse-feedback",)], ids=["full", "coarse"])
def test_a_large_call_with_many_denials_gets_context_and_no_decision(lab, flags):
    lab.file("app/start", event("PreToolUse", command="cat > a <<END\n" + "content " * 1_000_000))
    lab.file("app/end", event("PostToolUse", command="cat > a <<END\ncontent"))
    writes = f"for n in $(seq 300); do echo > {lab.outside}/$n-{'x' * 200}; done 2> /dev/null"
    run = lab.run(f"{HOOK} < start; {writes}; {HOOK} < end", *flags)
    (answer,) = json.loads(run.stdout).values()
    assert answer.keys() == {"hookEventName", "additionalContext"}
    assert 0 < len(answer["additionalContext"]) <= 10_000
    assert (str(lab.outside) in answer["additionalContext"]) == (not flags)
    assert [each["summary"] for each in run.receipt["tool_calls"]] == ["cat > a <<END ..."]
    assert not os.listdir(lab.outside)


def test_each_agent_is_told_of_a_denial_in_its_own_protocol_and_cannot_set_itself_up(lab):
    script = ""
    for agent, protocol in hook_events.PROTOCOLS.items():
        for name in (protocol.before[0], protocol.after[-1]):
            lab.file(f"app/{name}", event(name, command="touch"))
        hook = f"{FUMEHOOD} hook {agent}"
        script += (
            f"{hook} < {protocol.before[0]}; touch {lab.outside}/{agent}; {hook} < {protocol.after[-1]}; "
        )
    run = lab.run(f"{script}{FUMEHOOD} setup gemini", "--allow-write", lab.home)
    for agent, line in zip(hook_events.PROTOCOLS, run.stdout.splitlines(), strict=True):
        answer = json.loads(line)
        answer = answer["hookSpecificOutput"] if agent in ("claude", "codex", "gemini") else answer
        assert re.findall(r"- write (\S+):", answer["additionalContext"]) == [f"{lab.outside}/{agent}"]
    assert run.status == 2 and not (lab.home / ".gemini").exists()


def test_outside_a_session_it_is_silent_and_wrong_arguments_do_not_block(lab):
    run = lab.fumehood("hook", "claude", input=event("PreToolUse"))
    assert (run.status, run.stdout, run.stderr) == (0, "", "")
    for arguments in ((), ("other",), ("claude", "--unknown")):
        run = lab.fumehood("hook", *arguments)
        assert run.status == 1 and "--help" in run.stderr


def test_it_gives_up_on_a_stopped_supervisor_and_on_input_that_never_ends(lab):
    command = "import subprocess as s, sys; print(s.call(sys.argv[1:]), flush=True)"
    hook = lab.start([*PYTHON, "-c", command, FUMEHOOD, "hook", "claude"], stdin=subprocess.PIPE)
    with subprocess.Popen(HOOK.split(), stdin=subprocess.PIPE, stderr=subprocess.PIPE) as starved:
        wait_for(lambda: lab.fumehood("show", "last").status == 0, "the session")
        wait_for(lambda: len(lab.json("show", "last")["ran"]) == 2, "the hook")
        supervisor = lab.json("inspect", "last")["supervisor_pid"]
        os.kill(supervisor, signal.SIGSTOP)
        try:
            with hook.stdin:
                hook.stdin.write(event("PreToolUse"))
            assert select.select([hook.stdout], [], [], PATIENCE)[0]
            assert hook.stdout.readline() == "0\n" and "gave up" in hook.stderr.readline()
        finally:
            os.kill(supervisor, signal.SIGCONT)
        assert starved.wait(PATIENCE) == 0 and b"gave up" in starved.stderr.read()


def test_a_secret_that_is_cut_in_two_is_not_sent():
    for padding in range(150, 200):
        command = f"{'x' * padding} git clone https://me:hunter2hunter2@host/{'y' * 50}"
        assert "hun" not in hook_events.summarise({"command": command})


def test_any_event_gives_a_request_and_an_answer_within_their_limits(monkeypatch):
    chance = random.Random(1)
    texts = ["", "a\nb", "\0", "\ud800", "😀" * 20_000, "é" * 10_001]
    odd = [None, 1, [], {}, *texts, *({"command": each} for each in (None, [], *texts))]

    def supervisor(fields):
        assert len(json.dumps(fields)) < MAX_REQUEST and "\n" not in fields["summary"]
        return {"text": chance.choice(texts)}

    monkeypatch.setattr(hook_events, "call", supervisor)
    answers = []
    for _ in range(1000):
        fields = {name: chance.choice(odd) for name in ("tool_use_id", "tool_name", "tool_input")}
        try:
            answers.append(hook_events.respond("claude", {"hook_event_name": "PostToolUse", **fields}))
        except FumehoodError as error:
            assert "has no tool_" in error.cause
    contexts = [each["hookSpecificOutput"]["additionalContext"] for each in answers if each]
    assert max(len(each.encode("utf-16-le", "replace")) for each in contexts) == 20_000
