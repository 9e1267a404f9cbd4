"""deploy's units, unchanged, under a real systemd. The guest's files are thrown away with it."""

import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tests import unpacked
from tests.lab import Lab, wait_for
from tests.machine import FUMEHOOD
from tests.operations import deployed
from tests.operations.monitoring import fetch

pytestmark = [pytest.mark.privileged, pytest.mark.guest("6.12-systemd")]

INSTALLED = Path("/run/systemd/system")
COMMAND, SETTINGS = Path("/usr/local/bin/fumehood"), Path("/etc/default/fumehood")
ACCOUNT = "fhtest-builder"
AGENT_SETTINGS = Path(f"/etc/fumehood/agents/{ACCOUNT}.env")
EXPORTER, AGENT = "fumehood-exporter.service", f"fumehood-agent@{ACCOUNT}.service"
UPKEEP, TIMER = "fumehood-upkeep.service", "fumehood-upkeep.timer"
EVENTS = "fumehood-events.service"
ARCHIVE, ARCHIVE_TIMER = "fumehood-archive.service", "fumehood-archive.timer"
SCRIPT = """
touch ../app-old/x
/usr/bin/tty
printf '%s\\n' "$1" "$(id -u)" "$HOME" >facts
exec sleep 600
"""


def systemctl(lab, *arguments):
    done = lab.call("systemctl", *arguments)
    assert done.status == 0, done.stderr + lab.call("journalctl", "-n", "30", "-u", "fumehood-*").stdout
    return done.stdout.strip()


def show(lab, unit, name):
    return systemctl(lab, "show", "--value", "-p", name, unit)


def scrape():
    exposition = wait_for(lambda: fetch(deployed.EXPORTER_ADDRESS, "/metrics"), "the exporter")
    samples = (line.rpartition(" ") for line in exposition.splitlines() if not line.startswith("#"))
    return {series: float(value) for series, _, value in samples}


def agent_settings(lab):
    settings = (deployed.UNITS / "agent.env").read_text()
    for old, new in (
        ("/srv/app", str(lab.root)),
        ("--preset claude", "--deny-exec tty"),
        ("claude -p", f"sh {lab.file('agent.sh', SCRIPT)}"),
    ):
        assert old in settings
        settings = settings.replace(old, new)
    return settings


@pytest.fixture(scope="module")
def lab():
    subprocess.run(["/usr/sbin/useradd", "--system", "--create-home", ACCOUNT], check=True)
    # The exporter has a /tmp of its own.
    lab = Lab("bpf-lsm", ACCOUNT, under="/run")
    units = [shutil.copy(unit, INSTALLED) for unit in deployed.UNITS.glob("fumehood-*")]
    COMMAND.unlink(missing_ok=True)
    COMMAND.symlink_to(FUMEHOOD)
    SETTINGS.write_text(f"FUMEHOOD_STATE_DIR={lab.state}\nFUMEHOOD_MAX_AGE=1s\n")
    AGENT_SETTINGS.parent.mkdir(parents=True, exist_ok=True)
    AGENT_SETTINGS.write_text(agent_settings(lab))
    try:
        systemctl(lab, "start", EXPORTER)
        yield lab
    finally:
        lab.call("systemctl", "stop", TIMER, UPKEEP, AGENT, EXPORTER)
        for path in (*units, COMMAND, SETTINGS, AGENT_SETTINGS):
            os.unlink(path)
        lab.close()
        subprocess.run(["/usr/sbin/userdel", "--remove", ACCOUNT], check=True)


@pytest.fixture(scope="module")
def stopped_agent(lab):
    """(the scrape while it ran, its receipt after `systemctl stop`)"""
    systemctl(lab, "start", AGENT)
    facts = lab.root / "facts"
    wait_for(lambda: facts.exists() or show(lab, AGENT, "ActiveState") != "active", "the agent")
    systemctl(lab, "is-active", AGENT)
    denials = f'fumehood_denials_total{{enforced="true",kind="exec",profile="{ACCOUNT}"}}'
    live = wait_for(lambda: (samples := scrape()).get(denials) and samples, "its denials to be counted")
    systemctl(lab, "stop", AGENT)
    return live, lab.json("show", ACCOUNT)


def test_systemd_finds_no_fault(lab):
    units = [INSTALLED / unit for unit in (EXPORTER, UPKEEP, TIMER, AGENT, EVENTS, ARCHIVE, ARCHIVE_TIMER)]
    verified = lab.call("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", *units)
    assert (verified.status, verified.stdout + verified.stderr) == (0, "")
    # In tenths: an exposure of at most 1.5, where a plain service has 9.6.
    security = lab.call("systemd-analyze", "security", "--threshold=15", EXPORTER)
    print(security.stdout.splitlines()[-1])
    assert security.status == 0, security.stdout


def test_the_exporter_serves_without_privilege(lab, stopped_agent):
    live, _ = stopped_agent
    assert live[f'fumehood_sessions{{profile="{ACCOUNT}",state="running"}}'] == 1
    assert live['fumehood_enforcement_up{backend="bpf-lsm"}'] == 1
    assert scrape()["fumehood_state_bytes"] > 0
    status = Path(f"/proc/{show(lab, EXPORTER, 'MainPID')}/status").read_text()
    fields = dict(re.findall(r"^(\w+):\s*(.*)$", status, re.MULTILINE))
    assert "0" not in fields["Uid"].split() + fields["Gid"].split()
    assert (int(fields["CapBnd"], 16), fields["NoNewPrivs"], fields["Seccomp"]) == (0, "1", "2")
    assert show(lab, EXPORTER, "NRestarts") == "0"


def test_the_agent_is_confined_and_stops_with_a_closed_record(lab, stopped_agent):
    _, receipt = stopped_agent
    facts = (lab.root / "facts").read_text().splitlines()
    assert facts == ["Fix the failing tests", str(lab.uid), f"/home/{ACCOUNT}"]
    assert os.listdir(lab.outside) == []
    denied = {(denial["kind"], denial["target"]) for denial in receipt["denied"]}
    assert denied == {("write", f"{lab.outside}/x"), ("exec", "/usr/bin/tty")}
    assert (receipt["state"], receipt["complete"], receipt["exit_code"]) == ("exited", True, 143)
    assert (show(lab, AGENT, "ActiveState"), show(lab, AGENT, "Result")) == ("inactive", "success")
    assert not any(lab.state.glob("live/*.lock"))


def test_the_journal_has_its_seal_and_denials(lab, stopped_agent):
    _, receipt = stopped_agent
    matches = ("SYSLOG_IDENTIFIER=fumehood", "_UID=0", f"FUMEHOOD_SESSION={receipt['session']}")

    def entries(event):
        found = lab.call("journalctl", "-o", "json", *matches, f"FUMEHOOD_EVENT={event}")
        return [json.loads(line) for line in found.stdout.splitlines()]

    (end,) = wait_for(lambda: entries("session_end"), "the journal")
    assert (end["FUMEHOOD_SEAL"], end["FUMEHOOD_PROFILE"]) == (receipt["seal"], ACCOUNT)
    targets = sorted(entry["FUMEHOOD_TARGET"] for entry in entries("denial"))
    assert targets == sorted(denial["target"] for denial in receipt["denied"])
    assert sorted(entry["FUMEHOOD_TARGET"] for entry in entries("live_denial")) == targets


@pytest.mark.long
def test_the_follower_and_the_archiver_work_in_their_sandboxes(lab, stopped_agent):
    from tests.fleet.collector import collector

    (drop_in := INSTALLED / f"{EVENTS}.d/state.conf").parent.mkdir()
    drop_in.write_text(f"[Service]\nReadWritePaths={lab.state}/metrics\n")
    with collector() as server, SETTINGS.open("a") as settings:
        # The guest's processor is too old for the venv's.
        print(f"PYTHONPATH={unpacked.folder('duckdb-1')}", file=settings)
        print(
            f"FUMEHOOD_EVENTS_URL={server.url}\nFUMEHOOD_ARCHIVE={lab.top}/archive", file=settings, flush=True
        )
        try:
            systemctl(lab, "daemon-reload")
            systemctl(lab, "start", EVENTS, ARCHIVE)
            wait_for(lambda: any(each.get("action") == "Denied" for each in server.lines), "a denial")
            assert any(each.startswith('fumehood_follower_lag_seconds{follower="siem-') for each in scrape())
        finally:
            lab.call("systemctl", "stop", EVENTS)
            shutil.rmtree(drop_in.parent)
    assert [each.stem for each in lab.top.glob("archive/**/*.zip")] == [stopped_agent[1]["session"]]
    assert any(series.startswith("fumehood_archive_lag_seconds") for series in scrape())


def test_the_timer_repeats_the_canary_and_prunes(lab, stopped_agent):
    record = lab.state / "sessions" / stopped_agent[1]["session"]
    assert record.is_dir()
    before, began = scrape(), time.time()
    # A first period counts from the boot, so it is over or nearly so.
    systemctl(lab, "start", TIMER)
    wait_for(lambda: show(lab, UPKEEP, "InactiveEnterTimestampMonotonic") != "0", "the upkeep")
    said = lab.call("journalctl", "-o", "cat", "-u", UPKEEP).stdout
    assert show(lab, UPKEEP, "Result") == "success" and "nothing to reap" in said, said
    assert show(lab, TIMER, "SubState") == "waiting"
    assert not record.exists()

    after, canary = scrape(), 'fumehood_canary_timestamp_seconds{backend="bpf-lsm"}'
    assert before[canary] < began < after[canary]
    assert after['fumehood_enforcement_up{backend="bpf-lsm"}'] == 1
    execs = f'fumehood_execs_total{{profile="{ACCOUNT}"}}'
    assert after[execs] == before[execs] == len(stopped_agent[1]["ran"])


def test_a_failed_canary_shows_and_does_not_stop_the_pruning(lab, stopped_agent):
    # An oversight that is easy to make: a sandbox on the unit, which keeps the canary from the kernel.
    drop_in = INSTALLED / f"{UPKEEP}.d/sandbox.conf"
    drop_in.parent.mkdir()
    scratch_before = set(Path("/tmp").glob("fumehood-*"))
    drop_in.write_text("[Service]\nSystemCallFilter=~bpf\nSystemCallErrorNumber=EPERM\n")
    try:
        systemctl(lab, "daemon-reload")
        assert lab.call("systemctl", "start", UPKEEP).status != 0
    finally:
        shutil.rmtree(drop_in.parent)
    assert scrape()['fumehood_enforcement_up{backend="bpf-lsm"}'] == 0
    assert set(Path("/tmp").glob("fumehood-*")) <= scratch_before
    assert show(lab, UPKEEP, "ExecStopPost").endswith("code=exited ; status=0 }")
