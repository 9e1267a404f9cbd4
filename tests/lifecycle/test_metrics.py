"""fumehood metrics"""

import subprocess

import pytest

from tests.lab import wait_for
from tests.lifecycle.watch import Held, Metrics, keep, kill, read_line, succeed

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
}
OUTCOMES = ("ok", "failed", "timeout", "stopped", "abandoned")


def shapes(metrics):
    return {each.name.removeprefix("fumehood_"): set(each.labels) for each in metrics.samples}


def test_every_series_is_there_at_zero_before_any_session(lab):
    metrics = Metrics(lab)
    assert shapes(metrics) == LABELS
    assert {each.value for each in metrics.samples} == {0}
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

    metrics = Metrics(lab, user="daemon", group="daemon", extra_groups=[])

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
