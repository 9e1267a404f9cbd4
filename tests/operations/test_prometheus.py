"""A real Prometheus watches a day's sessions. Its answers must be the receipts' sums."""

import json
import math
import os
import re
import signal
import socket
from collections import Counter
from datetime import datetime
from types import SimpleNamespace

import pytest

from tests import machine
from tests.lab import PYTHON, Lab, wait_for
from tests.operations import deployed
from tests.operations.monitoring import Monitoring, fetch

pytestmark = [pytest.mark.privileged, pytest.mark.native]

EDIT = "echo a >new; echo b >>edited; rm removed; mv moved moved-to; chmod +x script; touch ../app-old/x; id"
BURST = "for n in $(seq 120); do true >../app-old/x; done"
WAIT = "touch ../app-old/y; touch {0}.started; until [ -e {0}.go ]; do sleep 0.2; done"
CONNECT = """
import socket, sys
socket.socket(socket.AF_UNIX).connect_ex(sys.argv[1])
for port in sys.argv[2:]:
    socket.create_connection(("127.0.0.1", port))
"""
# The supervisor is stopped meanwhile, so this overflows a small buffer.
FLOOD = WAIT.format("flood") + "; for n in $(seq 500); do : >flood-$n; done; touch flood.done"


def start(lab, profile, script, **options):
    client = lab.start(script, "--profile", profile, "--name", profile, **options)
    wait_for((lab.root / f"{profile}.started").exists, "the command to start")
    return client


def supervisor_of(lab, name):
    return lab.json("inspect", name)["supervisor_pid"]


def work_calmly(lab, monitoring, seen):
    for name in ("edited", "removed", "moved", "script"):
        lab.file(f"app/{name}")
    client = start(lab, "live", WAIT.format("live"))
    assert lab.run(EDIT, "--profile", "ci", "--deny-exec", "id").status == 126
    assert lab.run("touch ../app-old/audited", "--profile", "ci", "--audit").status == 0
    assert lab.run("sleep 60", "--timeout", "1").status == 124
    engine = lab.listen(lab.top / "allowed.sock")
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = [*PYTHON, "-c", CONNECT, lab.top / "allowed.sock", server.getsockname()[1]]
        flags = ("--profile", "ci", "--allow-socket", lab.top / "allowed.sock")
        assert lab.run(command, *flags, env={"DOCKER_HOST": f"unix://{lab.top}/allowed.sock"}).status == 0
    seen.allowed_arrivals = engine.arrivals()
    assert lab.fumehood("events", "--cursor", lab.top / "siem").status == 0
    assert lab.fumehood("archive", lab.top / "archive").status == 0

    monitoring.wait_until('fumehood_denials_total{profile="live"} > 0')
    monitoring.catch_up()
    seen.live_sessions = monitoring.sums("fumehood_sessions", "profile", "state")
    seen.live_denials = monitoring.sums('fumehood_denials_total{profile="live"}', "kind")
    # The rules have now been evaluated on all of the above.
    monitoring.wait_until(
        f"timestamp(fumehood:engine_attempts:rise10m) > {monitoring.query('vector(time())')[0][1]}"
    )
    seen.calm_alerts = monitoring.firing()
    (lab.root / "live.go").touch()
    assert client.wait(machine.PATIENCE) == 0


def make_trouble(lab, monitoring, seen):
    """Unscraped, so that each new profile's series first appear above zero."""
    monitoring.stop_exporter()
    engine = lab.listen(lab.top / "engine.sock")
    command = [*PYTHON, "-c", CONNECT, lab.top / "engine.sock"]
    lab.run(command, "--profile", "engine", env={"DOCKER_HOST": f"unix://{lab.top}/engine.sock"})
    seen.refused_arrivals = engine.arrivals()
    lab.run(BURST, "--profile", "burst")

    client = start(lab, "flood", FLOOD, env={"FUMEHOOD_RING_KIB": "16"})
    supervisor = supervisor_of(lab, "flood")
    os.kill(supervisor, signal.SIGSTOP)
    try:
        (lab.root / "flood.go").touch()
        wait_for((lab.root / "flood.done").exists, "the flood")
    finally:
        os.kill(supervisor, signal.SIGCONT)
    client.wait(machine.PATIENCE)

    client = start(lab, "orphan", "touch orphan.started; exec sleep 600")
    wait_for(lambda: len(lab.json("show", "orphan")["ran"]) == 3, "the log to catch up")
    os.kill(supervisor_of(lab, "orphan"), signal.SIGKILL)
    wait_for(lambda: lab.json("show", "orphan")["state"] == "abandoned", "the supervisor to die")
    lab.fumehood("stop", "orphan")
    client.wait(machine.PATIENCE)
    assert lab.fumehood("reap", "--older-than", "0").status == 0
    monitoring.wait_until('ALERTS{alertname="FumehoodEnforcementDown", reason="no-exporter"}')
    monitoring.start_exporter()
    monitoring.catch_up()


@pytest.fixture(scope="module")
def lab():
    lab = Lab(machine.backends()[0], "nobody")
    yield lab
    lab.close()


@pytest.fixture(scope="module")
def monitoring(lab):
    monitoring = Monitoring(lab)
    try:
        monitoring.start_exporter()
        monitoring.start_prometheus()
        monitoring.catch_up()
        yield monitoring
    finally:
        monitoring.close()


@pytest.fixture(scope="module", autouse=True)
def seen(lab, monitoring):
    seen = SimpleNamespace()
    work_calmly(lab, monitoring, seen)
    make_trouble(lab, monitoring, seen)
    seen.receipts = [lab.json("show", each["session"]) for each in lab.json("ls")]
    assert len(seen.receipts) == 9
    return seen


def outcome(receipt):
    if receipt["state"] == "abandoned":
        return "abandoned"
    return "timeout" if receipt["ended_by"] == "timeout" else "failed" if receipt["exit_code"] else "ok"


# Each series, its labels after `profile`, and what one receipt adds: (label values..., amount).
SUMS = {
    "sessions_started_total": ((), lambda receipt: [(1,)]),
    "sessions_ended_total": (("outcome",), lambda receipt: [(outcome(receipt), 1)]),
    "execs_total": ((), lambda receipt: [(len(receipt["ran"]),)]),
    "events_lost_total": ((), lambda receipt: [(receipt["lost_events"] or 0,)]),
    "denials_total": (
        ("kind", "enforced"),
        lambda receipt: [(d["kind"], json.dumps(d["enforced"]), d["count"]) for d in receipt["denied"]],
    ),
    # An abandoned session never settles.
    "file_changes_total": (
        ("change",),
        lambda receipt: [(each["change"], 1) for each in receipt["changed"] if receipt["settled"]],
    ),
    "connects_total": ((), lambda receipt: [(each["count"],) for each in receipt["connected"]]),
    "engine_attempts_total": (
        (),
        lambda receipt: [(d["count"],) for d in receipt["denied"] if d["target"].endswith("/engine.sock")],
    ),
}


@pytest.mark.parametrize("series", SUMS)
def test_promql_equals_the_receipts(monitoring, seen, series):
    labels, amounts = SUMS[series]
    expected = Counter()
    for receipt in seen.receipts:
        for *values, amount in amounts(receipt):
            expected[receipt["profile"], *values] += amount
    assert +expected
    assert monitoring.sums(f"fumehood_{series}", "profile", *labels) == +expected


def test_durations_equal_the_receipts(monitoring, seen):
    ended = [receipt for receipt in seen.receipts if receipt["state"] == "exited"]
    times = [
        [datetime.fromisoformat(receipt[key]) for key in ("started_at", "ended_at")] for receipt in ended
    ]
    count, total = (
        monitoring.sums(f'fumehood_session_duration_seconds_{part}{{profile!="orphan"}}')[()]
        for part in ("count", "sum")
    )
    assert count == len(ended)
    assert total == pytest.approx(sum((end - begin).total_seconds() for begin, end in times), abs=0.5)


def test_a_live_session_is_seen_before_it_ends(monitoring, seen):
    assert (seen.live_sessions, seen.live_denials) == ({("live", "running"): 1}, {("write",): 1})
    assert monitoring.sums("fumehood_sessions") == {}


def test_no_counter_went_back_though_the_exporter_was_killed(monitoring):
    assert monitoring.query("min_over_time(up[1h]) == 0")
    for series in SUMS:
        assert monitoring.query(f"sum(resets(fumehood_{series}[1h]))") == [({}, 0)], series


def test_promtool_accepts_the_exposition(lab, monitoring):
    exposition = fetch(monitoring.exporter_address, "/metrics")
    assert 'fumehood_execs_total{profile="ci"}' in exposition
    checked = lab.call("promtool", "check", "metrics", input=exposition)
    assert (checked.status, checked.stdout + checked.stderr) == (0, "")


def test_calm_work_fires_nothing_even_on_an_allowed_engine(seen):
    assert (seen.allowed_arrivals, seen.calm_alerts) == (1, set())


def test_each_trouble_fires_its_own_alert(monitoring, seen):
    assert seen.refused_arrivals == 0
    assert monitoring.query('min_over_time(fumehood_engine_attempts_total{profile="engine"}[1h]) == 1')
    expected = {
        ("FumehoodDockerSocketAttempt", "engine"),
        ("FumehoodDenialBurst", "burst"),
        ("FumehoodEventsLost", "flood"),
        ("FumehoodAbandonedSessions", "orphan"),
    }
    wait_for(lambda: len(monitoring.firing()) >= len(expected), "the alerts")
    assert monitoring.firing() == expected
    assert {rule["health"] for group in monitoring.api("rules")["groups"] for rule in group["rules"]} == {
        "ok"
    }


def test_the_runbook_leads_from_the_alert_to_the_evidence(lab, seen):
    (receipt,) = (each for each in seen.receipts if each["profile"] == "engine")
    entry = deployed.RUNBOOK.read_text().partition("### FumehoodDockerSocketAttempt")[2].partition("###")[0]
    entry = entry.replace("SESSION", receipt["session"]).replace("SEAL", receipt["seal"])
    said = {}
    for words in map(str.split, re.findall(r"^fumehood ([^#\n]+)", entry, re.MULTILINE)):
        done = lab.fumehood(*words, cwd=lab.home)
        assert done.status == 0, done.stderr
        said[words[0]] = done.stdout
    assert list(said) == ["ls", "show", "replay", "export", "verify"]
    assert receipt["session"] in said["ls"]
    assert all(f"{lab.top}/engine.sock" in said[command] for command in ("show", "replay"))


def test_the_rules_name_only_series_that_exist(monitoring):
    names = set(re.findall(r"\bfumehood[_:][\w:]+", deployed.RULES.read_text()))
    assert "fumehood_enforcement_up" in names
    assert [name for name in names if not monitoring.query(name)] == []


def as_grafana_sends(expression):
    """With All chosen for each variable."""
    return re.sub(r"\$(instance|profile)\b", ".*", expression).replace("$__rate_interval", "5m")


def test_every_dashboard_query_returns_data(monitoring):
    monitoring.wait_until('ALERTS{alertstate="firing"}')
    panels = json.loads(deployed.DASHBOARD.read_text())["panels"]
    assert panels and all(panel["targets"] for panel in panels)
    for target in (target for panel in panels for target in panel["targets"]):
        result = monitoring.query(as_grafana_sends(target["expr"]))
        if "peak_memory" in target["expr"] and not result:
            # A host without the memory controller has the series, and no observation in it.
            assert {value for _, value in monitoring.query("fumehood_session_peak_memory_bytes_count")} == {0}
            result = monitoring.query(
                as_grafana_sends(target["expr"].replace("peak_memory_bytes", "duration_seconds"))
            )
        assert result, target
        for labels, value in result:
            assert math.isfinite(value), target
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= set(labels), target


def test_the_dashboards_menus_are_filled(monitoring, seen):
    menus = {}
    for variable in json.loads(deployed.DASHBOARD.read_text())["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            values = monitoring.api(f"label/{label}/values", **{"match[]": as_grafana_sends(series)})
            menus[variable["name"]] = set(values)
    assert menus["instance"] == {monitoring.exporter_address}
    assert menus["profile"] >= {receipt["profile"] for receipt in seen.receipts}
