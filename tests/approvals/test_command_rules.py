"""--deny-command and --ask-command, judged by what reaches a remote repository."""

import os
import signal
import sys

import pytest

from tests.approvals.person import receipt_of, settle, waiting
from tests.lab import wait_for
from tests.machine import FUMEHOOD

pytestmark = pytest.mark.user("nobody")


@pytest.fixture
def pushed(lab):
    """Gives the branches that have reached the remote."""
    script = """git init -q --bare remote; git init -q repo; cd repo; git remote add origin ../remote
        git -c user.name=t -c user.email=t@example.org commit -q --allow-empty -m one
        git config alias.p push"""
    assert lab.call("sh", "-ec", script, **lab.as_user()).status == 0
    return lambda: sorted(os.listdir(lab.root / "remote/refs/heads"))


def test_a_denied_command_never_runs_however_it_is_spelt(lab, pushed):
    script = """ln -s /usr/bin/git g; cd repo; to="origin HEAD:refs/heads"
        git push $to/plain; /usr/bin/git -C ../repo -c a.b=c push $to/options; ../g push $to/link
        git p $to/alias; env sh -c "(git push $to/deep)"; git log --grep push; echo log $?"""
    run = lab.run(script, "--deny-command", "git push")
    assert (pushed(), run.stdout) == ([], "log 0\n")
    assert [(each["rule"], each["count"]) for each in run.receipt["denied"]] == [
        ("deny-command git push", 1)
    ] * 5
    assert ("exec", "git push origin HEAD:refs/heads/plain") in run.denials
    assert lab.run(script, "--deny-command", "git fetch").status == 0
    assert len(pushed()) == 5


@pytest.mark.native
def test_an_audit_only_tells_and_a_plain_session_holds_no_exec(lab, pushed):
    run = lab.run("git -C repo push -q origin HEAD:refs/heads/a", "--deny-command", "git push", "--audit")
    assert pushed() == ["a"]
    assert [each["enforced"] for each in run.receipt["denied"]] == [False]
    filters = [
        lab.run("grep Seccomp_f /proc/self/status", *flags).stdout for flags in ((), ("--max-execs", "9"))
    ]
    assert int(filters[0].split()[1]) < int(filters[1].split()[1])


def test_a_person_decides_before_it_runs(lab, pushed):
    push = "git -C repo push -q origin HEAD:refs/heads/"
    client = lab.start(
        f"{push}yes -o token=hush-hush 2>/dev/null || {push}yes; {push}no", "--ask-command", "git push"
    )
    (ask,) = waiting(lab)
    assert ask["what"].endswith("heads/yes -o token=hush-hush")
    assert (ask["process"]["cwd"], ask["process"]["program"]) == (str(lab.root), "/usr/bin/git")
    assert ask["policy"]["exec"]["ask_commands"] == ["git push"]
    settle(lab, "refuse", ask["id"])
    wait_for(lambda: waiting(lab)[0]["id"] != ask["id"], "the second ask")
    assert pushed() == []
    settle(lab, "approve", waiting(lab)[0]["id"])
    wait_for(lambda: waiting(lab)[0]["what"].endswith("/no"), "the third ask")
    settle(lab, "refuse", waiting(lab)[0]["id"], "not", "on", "Fridays")
    receipt = receipt_of(lab, client)
    assert pushed() == ["yes"]
    assert [(each["decision"], each["decided_by"]) for each in receipt["asks"]] == [
        (decision, "nobody") for decision in ("refused", "approved", "refused")
    ]
    assert receipt["denied"][-1]["hint"] == "refused by nobody: not on Fridays"
    assert not any(b"hush" in file.read_bytes() for file in lab.state.rglob("*") if file.is_file())


@pytest.mark.native
def test_a_waiting_ask_shows_everywhere_and_only_its_owner_settles_it(lab):
    inside = f"{FUMEHOOD} asks list; {FUMEHOOD} asks approve $(cat id)"
    notify = f'echo "$(id -un) $PWD $FUMEHOOD_ASK_ID $FUMEHOOD_ASK_WHAT" > {lab.outside}/told'
    client = lab.start(["touch", "$(made)\x1b"], "--ask-command", "touch", "--notify", notify)
    (ask,) = waiting(lab)
    told = wait_for(
        lambda: (lab.outside / "told").exists() and (lab.outside / "told").read_text(), "the notice"
    )
    assert told == f"root / {ask['id']} touch '$(made)\\x1b'\n"
    assert "because   ask-command touch" in lab.fumehood("asks", "list").stdout
    assert [each["id"] for each in lab.json("inspect", "last")["asks"]] == [ask["id"]]
    wait_for(
        lambda: 'fumehood_asks_pending{profile="default"} 1.0' in lab.fumehood("metrics").stdout, "the gauge"
    )

    lab.file("app/id", ask["id"])
    for attempt in (
        lab.fumehood("exec", "last", "--", "sh", "-c", inside),
        lab.run(inside, "--user", "root"),
        lab.fumehood("asks", "approve", ask["id"], user=lab.uid - 1, cwd="/"),
        lab.fumehood("asks", "answer", ask["id"], "yes"),
    ):
        assert attempt.status == 2
    assert os.listdir(lab.root) == ["id"]
    assert lab.fumehood("asks", "approve", ask["id"]).status == 0
    assert client.wait() == 0
    assert len(os.listdir(lab.root)) == 2


@pytest.mark.native
def test_silence_a_flood_and_a_dead_supervisor_all_mean_no(lab):
    run = lab.run(
        "i=0; while [ $i -lt 20 ]; do i=$((i+1)); touch $i & done; wait",
        "--ask-command",
        "touch",
        "--ask-timeout",
        "1",
    )
    assert {each["hint"] for each in run.receipt["denied"]} == {
        "nobody answered in time",
        "refused by the limit on asks",
    }
    assert {each["decided_by"] for each in run.receipt["asks"]} == {"timeout"}
    client = lab.start("touch made", "--ask-command", "touch")
    os.kill(lab.json("inspect", waiting(lab)[0]["session"])["supervisor_pid"], signal.SIGKILL)
    assert [each["decision"] for each in receipt_of(lab, client)["asks"]] == [None]
    assert os.listdir(lab.root) == []


@pytest.mark.native
def test_an_ask_goes_with_its_process_and_stays_open_at_the_end(lab):
    client = lab.start("touch first; touch second", "--ask-command", "touch")
    os.kill(waiting(lab)[0]["process"]["pid"], signal.SIGKILL)
    wait_for(lambda: [ask["what"] for ask in lab.json("asks", "list")] == ["touch second"], "the second ask")
    lab.fumehood("stop", "last")
    assert [each["decision"] for each in receipt_of(lab, client)["asks"]] == ["withdrawn", None]
    assert "asks      OPEN: touch second" in lab.fumehood("show", "last").stdout
    assert os.listdir(lab.root) == []


@pytest.mark.native
def test_no_size_or_spelling_of_a_command_gets_past_the_gate_or_ends_it(lab):
    victims = [lab.file(f"app/{name}/file") for name in ("many", "too-many", "linked", "loaded")]
    allowed = lab.file("app/allowed/file")
    chain = (
        "import os; [os.symlink(f'l{i + 1}', f'l{i}') for i in range(1500)]; os.execv('a/' * 200000, ['a'])"
    )
    script = f"""rm $(seq 30000) many -rf; rm $(seq 100001) too-many -rf
        ln -s /bin/rm /tmp/r; /tmp/r -rf linked; /lib64/ld-linux-x86-64.so.2 /bin/rm -rf loaded
        python3 -c "{chain}"; ./l0; touch $(seq 9000); rm -f $(seq 30000) allowed/file"""
    run = lab.run(script, "--deny-command", "rm -rf", "--ask-command", "touch", "--private-tmp")
    assert all(each.exists() for each in victims)
    assert not allowed.exists()
    assert "File name too long" in run.stderr
    assert (run.receipt["state"], run.receipt["asks"], len(run.receipt["denied"])) == ("exited", [], 5)


@pytest.mark.native
def test_an_approval_is_for_that_program_in_that_folder(lab):
    lab.folder("app/other")
    lab.file("app/touch", '#!/bin/sh\ncd other; exec /usr/bin/touch "$@"\n').chmod(0o755)
    (lab.root / "link").symlink_to("/usr/bin/touch")
    client = lab.start("./touch x; ./link y", "--ask-command", "touch")
    settle(lab, "approve", waiting(lab)[0]["id"])
    wait_for(lambda: waiting(lab)[0]["process"]["cwd"] == f"{lab.root}/other", "the second ask")
    settle(lab, "refuse", waiting(lab)[0]["id"], "use", "--dry-run")
    wait_for(lambda: waiting(lab)[0]["what"] == "./link y", "the third ask")
    assert waiting(lab)[0]["process"]["program"] == "/usr/bin/touch"
    (lab.root / "link").unlink()
    (lab.root / "link").symlink_to("/usr/bin/mkdir")
    settle(lab, "approve", waiting(lab)[0]["id"])
    assert [each["hint"] for each in receipt_of(lab, client)["denied"]] == [
        "refused by nobody: use --dry-run",
        "it was changed while it waited",
    ]
    assert sorted(each.name for each in lab.root.rglob("*")) == ["link", "other", "touch"]


@pytest.mark.native
def test_an_ask_goes_with_ctrl_c_and_a_question_with_its_asker(lab):
    source = "from fumehood.protocol.agent_calls import call; call(dict(kind='ask', question='?'))"
    asker = f'{sys.executable} -Bc "{source}"'
    client = lab.start(f"{asker}; touch made; touch next", "--ask-command", "touch")
    os.kill(waiting(lab)[0]["process"]["pid"], signal.SIGKILL)
    wait_for(lambda: [ask["what"] for ask in lab.json("asks", "list")] == ["touch made"], "the second ask")
    client.send_signal(signal.SIGINT)
    assert [each["decision"] for each in receipt_of(lab, client)["asks"]] == ["withdrawn"] * 2
    assert os.listdir(lab.root) == []
