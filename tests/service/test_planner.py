"""The planner starts a member's session as their own process would, and can do no more than they can."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from fumehood.linux.procfs import status_of
from tests.lab import PATIENCE, wait_for
from tests.lifecycle.watch import assert_explained, is_alive, kill, wait_for_start
from tests.service.helpers import others_secret

pytestmark = [pytest.mark.user("member"), pytest.mark.native]

_LIST_IMPORTS, _OWN_PLANNING = {"PYTHONPROFILEIMPORTTIME": "1"}, "fumehood.cli.rule_flags"
_REQUEST = """
import os, socket, sys
from fumehood.cli import delegation
send = delegation._send_request
def from_a_fork(*request):
    if not os.fork():
        send(*request)
        os._exit(0)
if sys.argv[1] == "fork":
    delegation._send_request = from_a_fork
sys.path[0] = sys.argv[2]
descriptor, _ = delegation.delegate(["run", "--backend", sys.argv[3], "--", "true"])
print(socket.socket(fileno=descriptor).recv(999)[4:])
"""


def planners(lab):
    found = []
    for process in psutil.Process(lab.service.process.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [process.pid] * (process.name() == "fumehood-plan")
    return found


def spare_planner(lab):
    lab.as_member()
    return wait_for(lambda: [pid for pid in planners(lab) if is_alive(pid)], "a planner")[0]


def test_it_makes_the_plan_and_the_session_that_the_client_would(lab):
    folder, policy = lab.folder("app/sub"), lab.file("app/sub/p.toml", 'files.deny_write = ["kept", "$ALSO"]')
    script = 'umask; pwd; echo "$ODD"; cat; cat <&$0; touch new kept; exit 3'
    variables = _LIST_IMPORTS | {"ODD": "a=\udcff\n b", "ALSO": str(lab.root / "also")}
    lab.file("app/sub/kept")
    seen = []
    for flags in ((), ("--summary", "/dev/null")):
        spare_planner(lab)
        with policy.open() as extra:
            os.dup2(extra.fileno(), number := 200)
        command = ["bash", "-c", script, number]
        line = lab.run_line(command, "--policy", "p.toml", *flags)
        run = lab.call(*line, cwd=folder, env=variables, umask=0o027, input="in\n", pass_fds=[number])
        os.close(number)
        assert (_OWN_PLANNING in run.stderr) == bool(flags)
        receipt = lab.json("show", "last")
        # Other tests' state folders come and go.
        del receipt["policy"]["defaults"]["records"]
        rules = json.dumps(receipt["policy"]).replace(receipt["session"], "")
        seen.append((run.status, run.stdout, rules, [each["path"] for each in receipt["changed"]]))
        (folder / "new").unlink()
    assert seen[0] == seen[1]
    assert seen[0][:2] == (3, f"0027\n{folder}\na=\udcff\n b\nin\n{policy.read_text()}")


def test_the_rules_of_its_plan_hold(lab):
    spare_planner(lab)
    run = lab.run(["touch", "made", lab.outside / "refused"], env=_LIST_IMPORTS)
    assert "fumehood.cli.foreground" in run.stderr and _OWN_PLANNING not in run.stderr
    assert (os.listdir(lab.outside), (lab.root / "made").exists()) == ([], True)
    assert (run.receipt["backend"], run.denials) == (lab.backend, {("write", f"{lab.outside}/refused")})


@pytest.mark.parametrize("spelling", ["/dev/fd/7", "/dev//fd/7", "link"])
def test_each_way_to_a_descriptor_leads_to_the_callers(lab, spelling):
    kept, policy = lab.file("app/kept"), lab.file("p.toml", f'files.deny_write = ["{lab.root}/kept"]')
    (lab.root / "link").symlink_to("/dev/fd/7")
    spare_planner(lab)
    line = lab.run_line("echo x | tee kept new", "--policy", spelling)
    run = lab.call("sh", "-c", 'exec "$@" 7<"$0"', policy, *line, env=_LIST_IMPORTS)
    assert _OWN_PLANNING not in run.stderr
    assert (kept.read_text(), (lab.root / "new").read_text()) == ("original\n", "x\n")


def test_a_descriptor_past_the_limit_costs_no_receipt(lab):
    run = lab.call(
        "bash", "-c", 'exec 200</dev/null; ulimit -n 77; exec "$@"', "-", *lab.run_line("echo ran")
    )
    assert (run.status, run.stdout, "exited with status 0" in run.stderr) == (0, "ran\n", True)


def test_it_reads_only_what_the_member_may(lab):
    own, closed = lab.file("own.toml", ""), others_secret(lab, lab.top)
    spare_planner(lab)
    assert lab.call(*lab.run_line("true", "--policy", own)).status == 0
    spare_planner(lab)
    assert_explained(lab.call(*lab.run_line("true", "--policy", closed)), 125, "Permission denied")


def test_it_has_the_members_ids_alone_and_ends_with_its_client(lab):
    planner = spare_planner(lab)
    reading, writing = os.pipe()
    client = lab.start("touch ran", "--policy", "/dev/stdin", stdin=reading)
    wait_for(lambda: Path(f"/proc/{planner}/fd/0").resolve().name.startswith("pipe:"), "the request")
    status = status_of(planner)
    assert (status["Uid"], status["Gid"], status["Groups"]) == ([str(lab.uid)] * 4, [str(lab.gid)] * 4, [])
    assert int(status["CapPrm"][0], 16) == 0
    assert lab.call(*lab.as_member(), "cat", f"/proc/{planner}/maps").status == 1
    assert lab.call(*lab.as_member(), "cat", f"/proc/{client.pid}/maps").status == 0
    client.kill()
    wait_for(lambda: not is_alive(planner), "the planner's end")
    os.close(reading)
    os.close(writing)
    assert not (lab.root / "ran").exists()


def test_it_is_collected_while_the_session_lives(lab):
    planner = spare_planner(lab)
    client = lab.start("echo started; exec sleep 60")
    wait_for_start(client)
    wait_for(lambda: planner not in planners(lab), "its parent to collect it")
    client.terminate()
    assert client.wait(PATIENCE) == 143


def test_without_it_the_client_plans(lab):
    kill(spare_planner(lab))
    run = lab.call(*lab.run_line(["touch", "made"]), env=_LIST_IMPORTS)
    assert (run.status, _OWN_PLANNING in run.stderr, (lab.root / "made").exists()) == (0, True, True)


@pytest.mark.parametrize(
    ("sender", "is_same_installation", "answer"),
    [("self", True, "started"), ("fork", True, "plan-yourself"), ("self", False, "plan-yourself")],
)
def test_it_serves_only_the_examined_process_of_its_own_installation(
    lab, sender, is_same_installation, answer
):
    spare_planner(lab)
    scripts = os.path.realpath(Path(sys.executable).parent) if is_same_installation else "/elsewhere"
    run = lab.call(*lab.as_member(), sys.executable, "-Bc", _REQUEST, sender, scripts, lab.backend)
    assert f'["{answer}"' in run.stdout, run.stderr
