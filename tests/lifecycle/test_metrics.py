"""fumehood metrics"""

import os
import shutil
import signal
import socket
import subprocess
from datetime import datetime

import pytest

from tests.lab import wait_for
from tests.lifecycle.watch import Held, Metrics, abandon, keep, kill, read_line, succeed
from tests.machine import FUMEHOOD

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]

LABELS = {
    "sessions": {"profile", "state"},
    "sessions_started_total": {"profile"},
    "start_failures_total": {"profile"},
    "sessions_ended_total": {"profile", "outcome"},
    "execs_total": {"profile"},
    "events_lost_total": {"profile"},
    "denials_total": {"profile", "kind", "enforced"},
    "file_changes_total": {"profile", "change"},
    "leftover_processes": {"profile"},
    "asks_pending": {"profile"},
    "connects_total": {"profile", "protocol"},
    "fetches_total": {"profile"},
    "lookups_total": {"profile"},
    "ports_published_total": {"profile"},
    "gateway_failures_total": {"profile"},
    "engine_attempts_total": {"profile"},
    "secret_reads_total": {"profile", "expected"},
    "event_lag_seconds": {"profile"},
    "session_duration_seconds_bucket": {"profile", "le"},
    "session_duration_seconds_count": {"profile"},
    "session_duration_seconds_sum": {"profile"},
    "session_peak_memory_bytes_bucket": {"profile", "le"},
    "session_peak_memory_bytes_count": {"profile"},
    "session_peak_memory_bytes_sum": {"profile"},
    "cpu_seconds_total": {"profile"},
    "limits_hit_total": {"profile", "limit"},
    "build_info": {"version"},
    "state_bytes": set(),
    "damaged_files": set(),
    "host_policy_broken": set(),
    "host_policy_info": {"sha256"},
}
OUTCOMES = ("ok", "failed", "timeout", "stopped", "abandoned")
STRANGER = {"user": "daemon", "group": "daemon", "extra_groups": []}
CONNECT = """
import socket, sys
port = int(sys.argv[1])
for _ in range(2):
    socket.socket().connect_ex(("127.0.0.1", port))
socket.socket(type=socket.SOCK_DGRAM).sendto(b".", ("127.0.0.1", port))
for path in sys.argv[2:]:
    socket.socket(socket.AF_UNIX).connect_ex(path)
"""


def size_on_disk(lab):
    return sum(path.stat().st_size for path in lab.state.glob("sessions/*/*"))


def shapes(metrics):
    return {each.name.removeprefix("fumehood_"): set(each.labels) for each in metrics.samples}


def test_every_series_is_there_at_zero_before_any_session(lab):
    metrics = Metrics(lab)
    assert shapes(metrics) == LABELS
    assert {each.value for each in metrics.samples if not each.name.endswith("_info")} == {0}
    assert metrics("build_info", version=lab.fumehood("--version").stdout.split()[1]) == 1
    assert [metrics("sessions_ended_total", outcome=each) for each in OUTCOMES] == [0] * 5
    assert not lab.state.exists()


def test_the_sums_equal_the_receipts_and_anyone_may_read_them(lab):
    lab.file("app/old")
    lab.run(f"touch new {lab.outside}/a {lab.outside}/b; rm old", "--profile", "ci", "--name", "telltale")
    lab.run("exit 1", "--profile", "ci")
    lab.run("sleep 3000", "--timeout", "0.2")
    succeed(lab, "stop", keep(lab).id)
    assert lab.run("true", "--root", lab.top / "missing").status == 125
    receipts = [lab.json("show", each["session"]) for each in lab.json("ls")]

    metrics = Metrics(lab, **STRANGER)

    metrics.assert_sums(receipts)
    assert shapes(metrics) == LABELS | {
        "enforcement_up": {"backend"},
        "canary_timestamp_seconds": {"backend"},
    }
    assert [metrics("sessions_ended_total", outcome=each) for each in OUTCOMES] == [1, 1, 1, 1, 0]
    assert metrics("start_failures_total", profile="default") == 1
    assert (
        metrics("denials_total", profile="ci", kind="write", enforced="true") == metrics("denials_total") > 0
    )
    assert metrics("denials_total", profile="ci", kind="docker") == 0
    assert metrics("file_changes_total", profile="ci", change="deleted") == 1
    assert metrics("enforcement_up", backend=lab.backend) == 1
    assert metrics("state_bytes") == size_on_disk(lab)
    spans = [
        datetime.fromisoformat(each["ended_at"]) - datetime.fromisoformat(each["started_at"])
        for each in receipts
    ]
    assert metrics("session_duration_seconds_count") == 4
    assert metrics("session_duration_seconds_sum") == pytest.approx(
        sum(span.total_seconds() for span in spans), abs=0.004
    )
    public = metrics.text + (lab.state / "metrics/totals.json").read_text()
    assert str(lab.top) not in public
    assert "telltale" not in public


def test_counters_move_while_the_command_runs(lab):
    script = f"echo; read x; touch new {lab.outside}/no; read x"
    client = lab.start(script, stdin=subprocess.PIPE)
    read_line(client.stdout)
    assert Metrics(lab)("denials_total") == 0
    client.stdin.write("\n")
    client.stdin.flush()
    wait_for(lambda: Metrics(lab)("denials_total"), "the denial to be counted")
    metrics = Metrics(lab)
    assert (metrics("sessions", state="running"), metrics("execs_total")) == (1, 2)
    assert metrics("file_changes_total") == 0


@pytest.mark.parametrize("state", ["kept", "abandoned"])
def test_the_gauge_of_leftovers_follows_them(lab, state):
    held = keep(lab)
    if state == "abandoned":
        kill(held.supervisor)
    metrics = Metrics(lab, **lab.as_user())
    assert (metrics("sessions", state=state), metrics("leftover_processes")) == (1, 1)
    kill(*held.work())
    wait_for(lambda: Metrics(lab)("leftover_processes") == 0, "the gauge to fall")


def test_nothing_is_lost_or_counted_twice_across_death_reap_and_rm(lab):
    client = lab.start(f"touch {lab.outside}/no; echo; read x", stdin=subprocess.PIPE)
    read_line(client.stdout)
    held = Held.only(lab)
    wait_for(lambda: '"deny"' in (lab.state / "sessions" / held.id / "effects.jsonl").read_text(), "the log")
    kill(held.supervisor)
    metrics = Metrics(lab)
    assert (metrics("sessions", state="abandoned"), metrics("sessions")) == (1, 1)
    assert (metrics("sessions_started_total"), metrics("sessions_ended_total")) == (1, 0)
    client.communicate("\n")
    held.wait_until_empty()

    receipt = lab.json("show", held.id)
    for command in (("reap", "--older-than", "0"), ("stop", held.id), ("rm", held.id)):
        succeed(lab, *command)
        Metrics(lab).assert_sums([receipt])
        assert Metrics(lab)("session_duration_seconds_count") == 1
        assert Metrics(lab)("state_bytes") == size_on_disk(lab)


@pytest.mark.parametrize("audit", [(), ("--audit",)], ids=["enforced", "audited"])
def test_connects_and_attempts_on_an_engine(lab, audit):
    paths = [lab.outside / name for name in ("allowed", "bystander", "docker.sock", "named-engine")]
    listeners = [lab.listen(path) for path in paths]
    flags = ("--allow-socket", paths[0], "--deny-socket", paths[1], "--deny-socket", paths[3], *audit)
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.bind(server.getsockname())
        environment = {"DOCKER_HOST": f"unix://{paths[3]}"}
        run = lab.python(CONNECT, server.getsockname()[1], *paths, flags=flags, env=environment)
    assert [each.arrivals() for each in listeners] == ([1, 1, 1, 1] if audit else [1, 0, 0, 0])
    metrics = Metrics(lab)
    assert (metrics("engine_attempts_total"), metrics("denials_total", kind="connect")) == (2, 3)
    counts = [metrics("connects_total", protocol=each) for each in ("tcp", "udp", "unix", "other")]
    assert counts == [2, 1, 4 if audit else 1, 0]
    assert sum(counts) == sum(each["count"] for each in run.receipt["connected"])


def test_the_size_follows_rm_and_the_canary_mends_it(lab):
    first, second, _ = (lab.run("true").receipt["session"] for _ in range(3))
    before = Metrics(lab, **STRANGER)("state_bytes")
    succeed(lab, "rm", first)
    assert before > Metrics(lab, **STRANGER)("state_bytes") == size_on_disk(lab)
    shutil.rmtree(lab.state / "sessions" / second)
    succeed(lab, "canary", "--backend", lab.backend)
    assert Metrics(lab, **STRANGER)("state_bytes") == size_on_disk(lab) > 0


def test_a_stalled_supervisor_shows_as_lag(lab):
    client = lab.start("echo; read x; touch new; echo; read x", stdin=subprocess.PIPE)
    read_line(client.stdout)
    held = Held.only(lab)
    os.kill(held.supervisor, signal.SIGSTOP)
    try:
        client.stdin.write("\n")
        client.stdin.flush()
        read_line(client.stdout)
        wait_for(lambda: Metrics(lab, **STRANGER)("event_lag_seconds") > 1, "its silence to show")
    finally:
        os.kill(held.supervisor, signal.SIGCONT)
    wait_for(lambda: Metrics(lab)("event_lag_seconds") > 3, "it to tell how late the events were")
    client.communicate("\n")
    assert Metrics(lab)("event_lag_seconds") == 0


def test_a_damaged_counter_file_is_made_good_by_the_supervisor_or_the_reaper(lab):
    dead, live = abandon(lab), keep(lab, "true")
    before = Metrics(lab)("execs_total")
    for held in (dead, live):
        (lab.state / f"metrics/{held.id}.counters").write_text("{")
    wait_for(lambda: Metrics(lab)("damaged_files") == 1, "the supervisor to publish again")
    assert Metrics(lab)("sessions_started_total") == 1
    succeed(lab, "reap", "--older-than", "0")
    metrics = Metrics(lab)
    assert (metrics("damaged_files"), metrics("sessions_started_total")) == (0, 2)
    assert (metrics("execs_total"), metrics("sessions_ended_total", outcome="abandoned")) == (before, 1)


@pytest.mark.parametrize("was_up", [True, False])
def test_enforcement_is_down_when_no_session_can_start(lab, was_up):
    if was_up:
        succeed(lab, "canary")
    run = lab.call("setpriv", "--bounding-set", "-sys_admin", FUMEHOOD, "canary")
    assert run.status == 1 and "CAP_SYS_ADMIN" in run.stderr
    metrics = Metrics(lab, **STRANGER)
    assert (metrics("enforcement_up"), metrics("start_failures_total")) == (0, 0)
    succeed(lab, "canary")
    assert Metrics(lab)("enforcement_up") == 1
