"""`prune`, by age and by size."""

import json
import os
import re
import signal
import time
from string import Template

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.base.times import timestamp
from fumehood.base.units import parse_size, spell_size
from fumehood.state.folder import Summary
from tests.operations import deployed

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]


def records(lab):
    return {folder.name for folder in (lab.state / "sessions").iterdir()}


def started(lab):
    return [line for line in lab.fumehood("metrics").stdout.splitlines() if "_total{" in line]


def test_the_oldest_ended_records_go_and_no_live_one(lab):
    kept = lab.run("sleep 1000 >/dev/null 2>&1 &", "--keep").receipt["session"]
    orphan = lab.run("sleep 1000 >/dev/null 2>&1 &", "--keep").receipt["session"]
    os.kill(lab.json("inspect", orphan)["supervisor_pid"], signal.SIGKILL)
    ancient, damaged, older, newer = (lab.run("true").receipt["session"] for _ in range(4))
    summary = lab.state / "sessions" / ancient / "summary.json"
    summary.write_text(
        json.dumps(json.loads(summary.read_text()) | {"ended_at": "2020-01-01T00:00:00.000000Z"})
    )
    (lab.state / "sessions" / damaged / "summary.json").write_text("{")
    for file in (lab.state / "sessions" / damaged).iterdir():
        os.utime(file, (1.7e9, 1.7e9))
    counters, everything = started(lab), records(lab)

    plan = lab.json("prune", "--older-than", "7d", "--dry-run")
    assert [each["session"] for each in plan["pruned"]] == [ancient, damaged]
    assert records(lab) == everything
    assert lab.json("prune", "--older-than", "7d")["pruned"] == plan["pruned"]
    assert records(lab) == {kept, orphan, older, newer}

    size = sum(file.stat().st_size for file in lab.state.glob("sessions/*/*"))
    assert lab.json("prune", "--max-size", str(size))["pruned"] == []
    assert f"pruned {older}" in lab.fumehood("prune", "--max-size", str(size - 1)).stdout
    assert records(lab) == {kept, orphan, newer}

    last = lab.fumehood("prune", "--max-size", "0", "--older-than", "0")
    assert (last.status, records(lab)) == (0, {kept, orphan})
    assert "live or not yet reaped" in last.stderr
    assert started(lab) == counters


def plant(lab, name, uid, days, size):
    folder = lab.state / "sessions" / name
    folder.mkdir(parents=True)
    ended = timestamp(time.time_ns() - int(days * 86_400e9))
    summary = Summary(name, None, "ci", {}, [], str(uid), uid, uid, "namespace", ended, "exited", ended)
    (folder / "summary.json").write_text(json.dumps(summary._asdict()))
    with open(folder / "effects.jsonl", "w") as log:
        log.truncate(parse_size(size))


def timers_flags():
    unit = (deployed.UNITS / "fumehood-upkeep.service").read_text().replace("\\\n", "")
    settings = dict(re.findall(r"(FUMEHOOD_\w+)=(\S+)", unit))
    return Template(re.search(r"fumehood prune (.*)", unit)[1]).substitute(settings).split()


def test_one_large_log_costs_nobody_else_their_evidence(lab):
    for record in (
        ("expired", 1, 40, "1M"),
        ("modest", 1, 20, "100M"),
        ("ampleold", 2, 15, "400M"),
        ("amplenew", 2, 14, "400M"),
        ("earlier", 3, 10, "1M"),
        ("huge", 3, 5, "3G"),
        ("recent", 3, 1, "1M"),
    ):
        plant(lab, *record)

    def chosen(*flags):
        return [each["session"] for each in lab.json("prune", *flags, "--dry-run")["pruned"]]

    assert chosen("--max-size", "2G") == ["expired", "modest", "ampleold", "amplenew", "earlier", "huge"]
    assert chosen("--max-size", "0", "--min-age", "16d") == ["expired", "modest"]
    assert chosen(*timers_flags()) == ["expired", "earlier", "huge"]

    plant(lab, "flood", 3, 0, "3G")
    assert "--user-share spares" in lab.fumehood("prune", *timers_flags()).stderr
    assert records(lab) == {"modest", "amplenew", "recent", "flood"}


def test_snapshot_contents_count_towards_a_share(lab):
    lab.file("app/big", os.urandom(1 << 20))
    lab.run("rm big", "--snapshot")
    assert lab.json("prune", "--max-size", "0", "--user-share", "2M")["pruned"] == []
    assert lab.json("prune", "--max-size", "0", "--user-share", "500K")["pruned"] != []


@pytest.mark.parametrize(
    "words",
    [
        (),
        ("--older-than", "0", "--min-age", "1d"),
        ("--max-size", "lots"),
        ("--max-size", ""),
        ("--older-than", "-1"),
    ],
)
def test_without_a_sound_limit_nothing_is_deleted(lab, words):
    lab.run("true")
    refused = lab.fumehood("prune", *words)
    assert (refused.status, len(refused.stderr.splitlines()), len(records(lab))) == (2, 2, 1)


@given(st.integers(0, 1 << 49))
def test_a_size_is_read_as_it_is_spelt(size):
    assert abs(parse_size(spell_size(size).replace(",", "")) - size) <= size / 20
    assert parse_size(f"{size >> 20}m") == parse_size(f"{size >> 20} MB") == size >> 20 << 20


@pytest.mark.parametrize(("age", "words"), [("30", "30 seconds"), ("30d", "30 days"), ("60m", "1 hour")])
def test_the_age_is_said_in_words(lab, age, words):
    assert f"(age limit: {words})" in lab.fumehood("prune", "--older-than", age, "--dry-run").stdout
