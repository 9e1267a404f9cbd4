"""Each line of docs/security/service.md, tried from outside by a member."""

import json
import shutil

import pytest

from tests.lab import PYTHON
from tests.lifecycle.watch import Held, abandon, assert_explained, is_alive, keep
from tests.machine import FUMEHOOD
from tests.service.helpers import OTHER, others_secret, raw

pytestmark = [pytest.mark.user("member"), pytest.mark.native]

_SANDBOXES = {
    "no_new_privs": (("setpriv", "--no-new-privs"), "no_new_privs"),
    "bubblewrap": (("bwrap", "--dev-bind", "/", "/"), "namespace"),
    "no-network": (("unshare", "--user", "--map-current-user", "--net"), "namespace"),
}
_CONNECT = "import socket, sys; s = socket.socket(1); s.connect(sys.argv[1]); print(s.recv(999))"
_TAMPER = """
import os, signal, sys
pid, log, key = int(sys.argv[1]), *sys.argv[2:]
attempts = [
    lambda: os.kill(pid, signal.SIGCONT),
    lambda: open(f"/proc/{pid}/mem", "rb"),
    lambda: os.listdir(f"/proc/{pid}/fd"),
    lambda: open(log, "ab"),
    lambda: os.chmod(log, 0o666),
    lambda: os.rename(log, log + "2"),
    lambda: open(key, "rb"),
]
for number, attempt in enumerate(attempts):
    try:
        attempt()
        print(number)
    except PermissionError:
        pass
open(log, "rb")
"""


@pytest.mark.parametrize("sandbox", _SANDBOXES)
def test_a_sandbox_is_not_left_by_way_of_the_service(lab, sandbox):
    prefix, reason = _SANDBOXES[sandbox]
    line = lab.run_line("touch ran")[len(lab.as_member()) :]
    assert_explained(lab.call(*lab.as_member(), *prefix, *line), 125)
    # The client may give up by itself, so the service is asked directly too.
    answer = lab.call(*lab.as_member(), *prefix, *PYTHON, "-c", _CONNECT, lab.service.socket).stdout
    assert all(words in answer for words in ("declined", "would lead out", reason))
    assert not (lab.root / "ran").exists() and lab.json("ls") == []


def test_nor_is_a_session_that_may_reach_the_socket(lab):
    lab.serve()
    inner = [FUMEHOOD, "run", "--root", lab.outside, "--", "touch", lab.outside / "out"]
    run = lab.run(inner, "--allow-socket", lab.service.socket)
    assert run.status == 125 and "runs in a session" in run.stderr
    assert not list(lab.outside.iterdir())


def test_a_connection_serves_only_the_process_that_made_it(lab):
    assert "does not come from the process" in raw(lab, script="touch ran", from_a_fork=True).stderr
    assert not (lab.root / "ran").exists()
    assert raw(lab, script="touch ran").status == 0 and (lab.root / "ran").exists()


def test_another_users_session_and_record_are_out_of_reach(lab):
    idle, live = abandon(lab), keep(lab, "sleep 3000 >/dev/null 2>&1 &", "--name", "mine")
    for session in (idle.id, live.id):
        for command in (("show",), ("stop",), ("rm", "--force"), ("grant", "--allow-write", "/tmp")):
            assert_explained(lab.member(*command, session, uid=OTHER), 2, "no session of yours")
        for kind in ("clear", "remove"):
            assert (
                "no session of yours"
                in raw(lab, uid=OTHER, request={"kind": kind, "session": session}).stderr
            )
    store = {"kind": "store", "uid": lab.uid, "size": 0, "is_total": True}
    assert "another user's" in raw(lab, uid=OTHER, request=store).stderr
    assert "not valid" in raw(lab, request={"kind": "remove", "session": f"../sessions/{idle.id}"}).stderr
    assert lab.member("reap", "--older-than", "0", uid=OTHER).stdout == "nothing to reap\n"
    joining = lab.member("run", "--keep", "--reuse", "--name", "mine", "--", "true", uid=OTHER)
    assert_explained(joining, 125, "belongs to another user")
    assert {held.id for held in Held.all(lab)} == {idle.id, live.id} and all(map(is_alive, live.work()))
    assert raw(lab, request={"kind": "remove", "session": idle.id}).status == 0
    assert [each["session"] for each in lab.json("ls")] == [live.id]


def test_the_owner_cannot_touch_the_recorder_the_log_or_the_key(lab):
    held = keep(lab)
    files = (lab.state / "sessions" / held.id / "effects.jsonl", lab.state / "keys/seal.pem")
    for pid in (held.supervisor, held.monitor):
        run = lab.call(*lab.as_member(), *PYTHON, "-c", _TAMPER, pid, *files)
        assert (run.status, run.stdout) == (0, ""), run.stderr


@pytest.mark.parametrize("place", ["/tmp", "/dev/shm"])
def test_no_mount_or_current_folder_leads_into_a_closed_folder(lab, place):
    secret = others_secret(lab, place)
    try:
        folder, own = str(secret.parent), str(lab.file("app-old/file").parent)
        policy = {"allow_write": [folder, own], "private_tmp": True}
        script = f"cat {secret} file {own}/file; echo changed >{secret}"
        run = raw(lab, script=script, policy=policy, plan={"folder": folder})
        assert (run.stdout, secret.read_text()) == ("original\n", "secret\n"), run.stderr
    finally:
        shutil.rmtree(secret.parents[1])


def test_nothing_tells_which_names_a_closed_folder_holds(lab):
    secret = others_secret(lab, lab.top)
    views = []
    for path in (secret, secret.with_name("none")):
        run = lab.run("cat /proc/self/mountinfo", "--deny-read", path)
        views.append(
            (str(secret.parent) in run.stdout, json.dumps(run.receipt["gaps"]).replace(str(path), ""))
        )
    assert views[0] == views[1]


def test_a_deny_holds_in_a_folder_that_its_owner_has_closed(lab):
    file = lab.file("app/closed/file")
    file.parent.chmod(0)
    run = lab.run("chmod 700 closed; touch closed/other; cat closed/file", "--deny-read", file)
    assert run.stdout == "" and file.with_name("other").exists()


def test_the_default_policy_and_the_callers_limits_cannot_be_planned_away(lab):
    lifted = {name: [] for name in ("kernel_folders", "records", "installation")}
    script = f"ls {lab.state}/sessions; ulimit -Hn"
    limited = ("prlimit", "--nofile=300")
    run = raw(lab, prefix=limited, script=script, policy=lifted | {"scratch": "/etc"}, limits=[[-1, -1]] * 16)
    assert run.stdout == "300\n", run.stderr
    assert "/sys" in lab.json("inspect", "last")["policy"]["defaults"]["kernel_folders"]


def test_a_plan_cannot_spoil_the_log_or_name_a_path_in_two_ways(lab):
    for changes in (
        {"plan": {"snapshot": [{}, [], {"files": "many"}]}},
        {"policy": {"allow_write": ["/dev/../etc"]}},
    ):
        run = raw(lab, script="touch ran", **changes)
        assert run.status == 125 and "is not valid" in run.stderr
    assert not (lab.root / "ran").exists() and lab.json("ls") == [] and Held.all(lab) == []


def test_clearing_up_removes_nothing_that_the_owner_could_not(lab):
    held = keep(lab, "mkdir -p $TMPDIR/closed/deeper; chmod 0 $TMPDIR/closed")
    kept = held.scratch / "tmp/roots"
    kept.mkdir()
    (kept / "file").touch()
    lab.member("stop", held.id)
    assert sorted(path.name for path in (held.scratch / "tmp").rglob("*")) == ["file", "roots"]
    shutil.rmtree(kept)
    assert lab.member("stop", held.id).status == 0
    held.assert_gone()


def test_responders_read_every_record_and_change_none(lab):
    earlier = lab.run("touch a").receipt["session"]
    responder = ("setpriv", "--reuid=61004", "--regid=61004", f"--groups=61020,{lab.gid}", FUMEHOOD)
    assert lab.call(*responder, "show", earlier).status == 2
    lab.serve("--responders", "61020")
    live = keep(lab)
    assert lab.fumehood("run", "--backend", lab.backend, "--name", "roots", "--", "true").status == 0
    assert len(json.loads(lab.call(*responder, "ls", "--json").stdout)) == 3
    for session in (earlier, live.id, "roots"):
        assert lab.call(*responder, "verify", session).status == 0
        assert lab.call(*responder, "rm", "--force", session).status == 2
    assert lab.call(*responder, "exec", live.id, "--", "true").status == 125
    log = lab.state / "sessions" / earlier / "effects.jsonl"
    assert lab.call(*responder[:-1], "sh", "-c", f"test -r {log} && ! test -w {log}").status == 0
    lab.serve()
    assert json.loads(lab.call(*responder, "ls", "--json").stdout) == []
    assert lab.member("show", earlier).status == 0
