"""The one socket by which a session reaches its supervisor, spoken to without Fumehood's own client."""

import json

import pytest

from tests.approvals.person import receipt_of, settle, waiting
from tests.lab import PYTHON

pytestmark = pytest.mark.user("nobody")
CLIENT = """
import json, os, socket, subprocess, sys
def dial(folder=os.path.dirname(os.environ["TMPDIR"])):
    supervisor = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    supervisor.connect(folder + "/supervisor/socket")
    return supervisor
def send(data, *place):
    with dial(*place) as supervisor:
        supervisor.send(data)
        return json.loads(supervisor.recv(1 << 16))
def call(name, **fields):
    return send(json.dumps({"call": name, **fields}).encode())
def tell(*values):
    print(json.dumps(values))
def mark(phase, name):
    return call("mark", phase=phase, id=name, tool="Bash", summary=name + " --token=hush")["text"]
"""
TURN = """
mark("start", "one"); subprocess.run("touch a; touch ../app-old/x", shell=True); first = mark("end", "one")
mark("start", "two"); open("b", "w").close(); second = mark("end", "two")
open("between", "w").close()
checked = call("check", action="write", target=os.path.realpath("../app-old/x"))
tell(first, second, checked, *(call(name)["text"] for name in ("policy", "denials", "receipt")))
"""


def test_the_agent_hears_of_its_denials_and_the_receipt_groups_by_call(lab):
    run = lab.run([*PYTHON, lab.file("agent.py", CLIENT + TURN)])
    first, second, checked, policy, denials, receipt = json.loads(run.stdout)
    assert f"- write {lab.outside}/x: default: no writes outside the roots" in first
    assert (second, denials, checked["allowed"]) == ("", first, False)
    assert str(lab.root) in policy
    assert f"created {lab.root}/between" in receipt
    assert [
        (each["summary"], len(each["ran"]), each["changed"], each["denied"])
        for each in run.receipt["tool_calls"]
    ] == [
        ("one --token=[redacted]", 3, [f"{lab.root}/a"], [f"{lab.outside}/x"]),
        ("two --token=[redacted]", 0, [f"{lab.root}/b"], []),
    ]
    assert "2 tool calls, by the agent's own word" in run.stderr
    assert run.receipt["connected"] == []
    calls = lab.fumehood("replay", "last", "--kind", "call", "--json").stdout.splitlines()
    assert [json.loads(line)["call"] for line in calls] == ["check", "policy", "denials", "receipt"]


@pytest.mark.native
def test_coarse_feedback_has_no_path_and_no_rule(lab):
    program = lab.run_line("")[0]
    script = f'"$@"; cat "$TMPDIR"/../briefing.json; {program} context; {program} policy show 2>&1'
    run = lab.run(
        ["sh", "-c", script, "sh", *PYTHON, lab.file("agent.py", CLIENT + TURN)], "--coarse-feedback"
    )
    assert "refused 1 operation" in run.stdout
    assert not any(text in run.stdout for text in (str(lab.top), "default:", "--allow"))
    assert ("write", f"{lab.outside}/x") in run.denials


@pytest.mark.native
def test_a_question_gets_its_answer_or_stays_open(lab):
    source = (
        CLIENT
        + 'print(call("ask", question="Which port?")["answer"], flush=True); call("ask", question="Sure?")'
    )
    client = lab.start([*PYTHON, "-c", source])
    settle(lab, "answer", waiting(lab)[0]["id"], "Take 8080.")
    assert client.stdout.readline() == "Take 8080.\n"
    assert waiting(lab)[0]["what"] == "Sure?"
    lab.fumehood("stop", "last")
    assert [(each["what"], each["answer"]) for each in receipt_of(lab, client)["asks"]] == [
        ("Which port?", "Take 8080."),
        ("Sure?", None),
    ]


def test_it_takes_only_its_list_of_calls_and_only_from_its_own_session(lab):
    other = lab.run("true", "--keep").receipt
    source = """
silent = [dial() for _ in range(100)]
bad = [b"[", b"{}", b"x" * 40000, b'{"call":"grant"}', b'{"call":"settle"}', b'{"call":"mark","phase":1}']
errors = ["error" in send(each) for each in bad]
try:
    stranger = "error" in send(b'{"call": "policy"}', sys.argv[1])
except OSError:
    stranger = True
tell(errors, stranger, "text" in call("policy"))
"""
    scratch = other["policy"]["defaults"]["scratch"]
    run = lab.python(CLIENT + source, scratch, flags=("--allow-socket", f"{scratch}/supervisor/socket"))
    assert json.loads(run.stdout) == [[True] * 6, True, True]
    assert lab.fumehood("replay", other["session"], "--kind", "call", "--json").stdout == ""


def test_it_answers_in_the_version_that_it_is_called_in(lab):
    source = """
old, (kind, new) = call("policy"), send(json.dumps(["policy", {"protocol": 2}]).encode())
refused, _ = send(json.dumps(["grant", {"protocol": 2}]).encode())
tell(old["text"] == new["text"], kind, new["protocol"], refused)
"""
    assert json.loads(lab.python(CLIENT + source).stdout) == [True, "answer", 2, "error"]
