"""Under systemd, a session's cgroups follow its rules."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.lab import Lab, wait_for
from tests.lifecycle.watch import assert_explained

pytestmark = [pytest.mark.privileged, pytest.mark.guest("6.12-systemd")]
CGROUPS = Path("/sys/fs/cgroup")
WAIT = "touch ../app-old/x; touch started; until [ -e go ]; do sleep 0.2; done"


@pytest.fixture(params=[pytest.param("bpf-lsm", marks=pytest.mark.long), "namespace"])
def lab(request):
    lab = Lab(request.param, "nobody")
    yield lab
    lab.close()


@pytest.fixture
def unit(lab):
    name = f"fhtest-{os.urandom(4).hex()}"
    yield name
    lab.call("systemctl", "stop", f"{name}.*")
    lab.call("systemctl", "reset-failed", f"{name}.*")


def cgroup_of(pid):
    return CGROUPS / Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::/")


def leaves(lab):
    """The session's id, and the cgroups of its supervisor and its processes."""
    wait_for((lab.root / "started").exists, "the command to start")
    plan = lab.json("inspect", "last")
    return plan["session"], cgroup_of(plan["supervisor_pid"]), cgroup_of(plan["processes"][0]["pid"])


def show(lab, unit, name):
    return lab.call("systemctl", "show", "--value", "-p", name, unit).stdout.strip()


def test_from_a_shell_it_gets_a_scope_of_its_own(lab, unit):
    shell = ["systemd-run", "--quiet", "--scope", "--unit", unit, *lab.run_line(WAIT)]
    with subprocess.Popen(shell, cwd=lab.root, env=lab.environment, stderr=subprocess.PIPE) as client:
        try:
            session, supervisor, agent = leaves(lab)
            scope = f"fumehood-{session}.scope"
            assert show(lab, scope, "Delegate") == "yes"
            top = CGROUPS / show(lab, scope, "ControlGroup").lstrip("/")
            assert (supervisor.name, agent.name) == ("supervisor", "agent")
            assert top in supervisor.parents and top in agent.parents and top.name == scope
            assert cgroup_of(client.pid).name == f"{unit}.scope"
        finally:
            (lab.root / "go").touch()
        assert f"write {lab.outside}/x".encode() in client.stderr.read()
    assert (client.returncode, os.listdir(lab.outside)) == (0, [])
    wait_for(lambda: not top.exists() and show(lab, scope, "LoadState") == "not-found", "the scope to go")


def test_from_a_service_it_stays_within_and_ends_with_it(lab, unit):
    # The first shell dies at the fork that is refused.
    script = (
        f"sh -c 'for n in $$(seq 30); do sleep 600 & echo $$! >>forked; done'; kill $$(cat forked); {WAIT}"
    )
    settings = ("-p", "TasksMax=20", "--same-dir", "-E", f"FUMEHOOD_STATE_DIR={lab.state}")
    started = lab.call("systemd-run", "--unit", unit, *settings, *lab.run_line(script))
    assert started.status == 0, started.stderr
    _, supervisor, agent = leaves(lab)
    top = CGROUPS / "system.slice" / f"{unit}.service"
    assert top in supervisor.parents and top in agent.parents and supervisor != agent
    assert 0 < len((lab.root / "forked").read_text().split()) < 20

    assert lab.call("systemctl", "stop", unit).status == 0
    assert show(lab, unit, "Result") != "timeout"
    receipt = lab.json("show", "last")
    assert (receipt["state"], receipt["complete"], receipt["settled"]) == ("exited", True, True)
    assert receipt["exit_code"] == 143
    assert f"{lab.outside}/x" in [denial["target"] for denial in receipt["denied"]]
    assert not top.exists() and not any(lab.state.glob("live/*.lock"))


def test_with_limits_it_keeps_its_services_own_and_ends_with_it(lab, unit):
    start = ("systemd-run", "--quiet", "--collect", "--same-dir", f"--setenv=FUMEHOOD_STATE_DIR={lab.state}")
    runaway = "dd if=/dev/zero of=/dev/null count=1 bs=300M"
    line = lab.run_line(f"{runaway}; {WAIT}", "--max-cpus=1", "--max-memory=64M", "--max-processes=9")
    assert_explained(lab.call(*start, "--pipe", "-p", "IPAddressDeny=any", *line), 125, "BPF rules")
    assert lab.call(*start, "--unit", unit, "-p", "MemoryMax=700M", *line).status == 0
    session, _, agent = leaves(lab)
    assert (agent.parent / "memory.max").read_text() == f"{700 << 20}\n"
    assert [(agent / f"{each}.max").read_text() for each in ("cpu", "pids")] == ["100000 100000\n", "10\n"]
    lab.call("systemctl", "stop", unit)
    wait_for(lambda: not agent.exists(), "the session to end")
    receipt = lab.json("show", session)
    assert receipt["state"] == "exited" and "max-memory" in {each["limit"] for each in receipt["limits_hit"]}
