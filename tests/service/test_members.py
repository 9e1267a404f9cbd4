"""A member of the service's group does everything without sudo, and finds all as it is without Fumehood."""

import json
import os
import pwd
import subprocess
import sys
from pathlib import Path

import pytest

from tests.approvals.person import settle, waiting
from tests.client.test_sudo import REPORT
from tests.lab import wait_for
from tests.lifecycle.watch import BACKGROUND, Held, Metrics, abandon, assert_explained, keep, kill, read_line
from tests.machine import FUMEHOOD, PATIENCE

pytestmark = [pytest.mark.user("member"), pytest.mark.native]


def succeed(lab, *arguments):
    run = lab.member(*arguments)
    assert run.status == 0, run.stderr
    return run


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def test_a_whole_session_needs_no_sudo(lab):
    file, cache = lab.file("app/file"), lab.folder("cache")
    told = ("--notify", f"id -u >{lab.outside}/notified", "--ask-command", "uname")
    held = keep(lab, f"echo new >file; {BACKGROUND}", "--snapshot", "--name", "work", *told)
    assert lab.member("exec", "work", "--", "touch", cache / "file").status == 1
    succeed(lab, "grant", "work", "--allow-write", cache)
    succeed(lab, "exec", "work", "--", "touch", cache / "file")
    asking = lab.launch([*lab.as_member(), FUMEHOOD, "exec", "work", "--", "uname"])
    settle(lab, "approve", waiting(lab)[0]["id"])
    assert asking.communicate(timeout=PATIENCE)[0] == "Linux\n"
    notified = lab.outside / "notified"
    assert wait_for(lambda: notified.exists() and notified.read_text(), "the notice") == f"{lab.uid}\n"

    account, supervisor = pwd.getpwnam("nobody").pw_uid, status_of(held.supervisor)
    assert supervisor["Uid"] == list(map(str, (account, account, account, lab.uid)))
    assert int(supervisor["CapPrm"][0], 16) == int(supervisor["CapBnd"][0], 16) == 0

    succeed(lab, "stop", "work")
    held.assert_gone()
    succeed(lab, "verify", "work", "--key", lab.state / "keys/seal.pub")
    succeed(lab, "undo", "work")
    assert file.read_text() == "original\n"
    succeed(lab, "rm", "work")
    assert not [*lab.state.glob("sessions/*"), *lab.state.glob("snapshots/*/objects/*/*")]
    assert Metrics(lab)("state_bytes") == 0


def test_abandoned_sessions_are_stopped_reaped_and_removed(lab):
    idle, live, removed = abandon(lab), keep(lab), keep(lab)
    kill(live.monitor)
    wait_for(lambda: lab.json("show", live.id)["state"] == "abandoned", "the supervisor to die too")
    assert (
        json.loads(succeed(lab, "reap", "--older-than", "0", "--json").stdout)["reaped"][0]["session"]
        == idle.id
    )
    succeed(lab, "stop", live.id)
    succeed(lab, "rm", "--force", removed.id)
    for held in (idle, live, removed):
        held.assert_gone()
    assert {each["session"] for each in lab.json("ls")} == {idle.id, live.id}


def test_doctor_tries_the_host_and_leaves_no_record(lab):
    report = json.loads(succeed(lab, "doctor", "--json").stdout)
    assert (report["ok"], report["through"], report["account"]) == (True, "service", "nobody")
    assert report["backends"][lab.backend]["ok"]
    assert "there is no account fumehood" in succeed(lab, "doctor").stdout
    wait_for(lambda: not list(lab.state.glob("trials/*")), "the trial's folder to go")
    assert lab.json("ls") == [] and Metrics(lab)("sessions_started_total") == 0


def test_the_command_is_the_callers(lab):
    lab.file("bin/report", REPORT, 0o755)
    lab.file("app/sub/seven", "from a file")
    environment = {"PATH": f"{lab.top}/bin:/usr/bin:/bin", "API_KEY": "two\nlines="}
    member = [*lab.as_member()[:-1], "--groups=61010,61011"]

    def report(*wrapper):
        script = (
            "cd sub; umask 027; ulimit -n 500; ulimit -Sn 300; ulimit -St 900; set -o pipefail; echo piped | "
            "nice -n 3 \"$@\" report <(echo substituted) '' 'a b' 7<seven 2> >(cat >&2); exit"
        )
        run = lab.call(*member, "bash", "-c", script, "bash", *wrapper, env=environment)
        assert (run.status, run.stderr) == (0, "to stderr\n")
        facts = json.loads(run.stdout)
        for name in ("_", "TMPDIR", "FUMEHOOD_SESSION"):
            facts["environment"].pop(name, None)
        return facts

    assert report(FUMEHOOD, "run", "--backend", lab.backend, "--quiet", "--") == report()


def test_what_the_service_cannot_give_is_left_to_sudo(lab):
    run = ("run", "--backend", lab.backend)
    lab.serve()
    stranger = ("setpriv", "--reuid=61003", "--regid=61003", "--clear-groups", FUMEHOOD)
    group = "61003`, and then log in again"
    assert_explained(lab.call(*stranger, *run, "--", "true"), 125, "is for the group", "sudo", group)
    # As under a socket unit that is open to all.
    lab.service.socket.chmod(0o666)
    assert_explained(lab.call(*stranger, *run, "--", "true"), 125, "is for the group", group)
    assert_explained(lab.member(*run, "--user", "nobody", "--", "true"), 125, "only as its caller", "sudo")
    elsewhere = lab.member(*run, "--state-dir", lab.top / "other", "--", "true")
    assert_explained(elsewhere, 125, f"keeps its records in {lab.state}", "sudo")
    assert lab.json("ls") == [] and not (lab.top / "other").exists()


def test_root_never_calls_the_service(lab):
    trap = lab.listen(lab.top / "service.sock")
    assert lab.fumehood("run", "--backend", lab.backend, "--", "true").status == 0
    assert trap.arrivals() == 0


def test_a_socket_that_is_not_roots_is_told_nothing(lab):
    path = lab.outside / "socket"
    script = f"import socket; s = socket.socket(1); s.bind({str(path)!r}); s.listen(); print(flush=True); "
    # The client calls first for a planner, and then for itself.
    script += "print(s.accept()[0].recv(99) + s.accept()[0].recv(99))"
    impostor = lab.launch([*lab.as_member(), sys.executable, "-c", script])
    read_line(impostor.stdout)
    assert_explained(
        lab.member("run", "--", "true", env={"FUMEHOOD_SOCKET": str(path)}), 125, "is not root's"
    )
    assert impostor.communicate(timeout=PATIENCE)[0] == "b''\n"


def test_sessions_outlive_the_service(lab):
    script = f"echo; read line; touch inside {lab.outside}/no; exit 3"
    client = lab.start(script, stdin=subprocess.PIPE)
    read_line(client.stdout)
    held = Held.only(lab)
    kill(lab.service.process.pid)
    assert_explained(lab.member("run", "--", "true"), 125, "cannot be reached")
    lab.serve()
    assert lab.run("true").status == 0
    client.communicate("\n", PATIENCE)
    receipt = lab.json("show", held.id)
    assert (client.returncode, receipt["complete"], os.listdir(lab.outside)) == (3, True, [])
    assert [each["target"] for each in receipt["denied"]] == [f"{lab.outside}/no"]
    held.assert_gone()
