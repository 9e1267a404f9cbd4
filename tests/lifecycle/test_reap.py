"""reap, and the bounded reap that each run does."""

import os
import subprocess
import time

import pytest

from tests.lifecycle.watch import Held, Metrics, abandon, is_alive, keep, kill, succeed
from tests.machine import FUMEHOOD, PATIENCE

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]

NOW = ("--older-than", "0")


def age(held, minutes):
    moment = time.time() - minutes * 60
    state = held.lab.state
    for path in (*state.glob(f"live/{held.id}.*"), *state.glob(f"sessions/{held.id}/*")):
        os.utime(path, (moment, moment))


def outcomes(report):
    return {
        each["session"]: outcome for outcome in ("reaped", "spared", "failed") for each in report[outcome]
    }


def test_it_waits_ten_minutes_by_default_and_keeps_the_record(lab):
    old, young = abandon(lab), abandon(lab)
    age(old, 11)
    age(young, 9)
    receipt = lab.json("show", old.id)
    assert outcomes(lab.json("reap")) == {old.id: "reaped", young.id: "spared"}
    old.assert_gone()
    assert young.scratch.exists()
    assert lab.json("show", old.id) == receipt
    assert f"reaped {young.id}" in succeed(lab, "reap", "--older-than", "5m").stdout
    assert succeed(lab, "reap").stdout == "nothing to reap\n"


def test_it_spares_the_living_and_counts_from_their_end(lab):
    supervised, orphan = keep(lab), keep(lab)
    kill(orphan.supervisor)
    (pid,) = orphan.work()
    before = supervised.left(), orphan.left()
    assert lab.json("reap", *NOW)["spared"] == [{"session": orphan.id, "reason": "it has live processes"}]
    assert (supervised.left(), orphan.left()) == before
    assert is_alive(pid)

    age(orphan, 60)
    kill(pid)
    orphan.wait_until_empty()
    assert outcomes(lab.json("reap")) == {orphan.id: "spared"}


def test_a_dry_run_changes_nothing_and_a_profile_narrows_it(lab):
    ci, other = abandon(lab, "--profile", "ci"), abandon(lab)
    before = ci.left(), other.left()
    report = lab.json("reap", *NOW, "--dry-run", **lab.as_user())
    assert (report["dry_run"], outcomes(report)) == (True, {ci.id: "reaped", other.id: "reaped"})
    assert f"would reap {ci.id}" in succeed(lab, "reap", *NOW, "--dry-run").stdout
    assert (ci.left(), other.left()) == before

    assert outcomes(lab.json("reap", *NOW, "--profile", "ci")) == {ci.id: "reaped"}
    ci.assert_gone()
    assert other.left() == before[1]


def test_it_goes_on_after_a_failure_and_touches_only_its_own(lab):
    blocked, plain = sorted((abandon(lab), abandon(lab)), key=lambda held: held.id)
    precious = lab.file("app-old/precious")
    (plain.scratch / "tmp/link").symlink_to(lab.outside)
    point = blocked.scratch / "tmp/mounted"
    point.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "other", point], check=True)
    try:
        (point / "precious").touch()
        run = lab.fumehood("reap", *NOW)
        assert (point / "precious").exists()
    finally:
        subprocess.run(["umount", "--lazy", point], check=True)
    assert run.status == 1
    assert f"failed {blocked.id}: {blocked.scratch}" in run.stdout
    plain.assert_gone()
    assert precious.exists()

    assert outcomes(lab.json("reap", *NOW)) == {blocked.id: "reaped"}
    blocked.assert_gone()


def test_each_run_reaps_a_few(lab):
    young, *old = (abandon(lab) for _ in range(7))
    for held in old:
        age(held, 11)
    assert lab.run("true").status == 0
    assert len(Held.all(lab)) == 3
    assert lab.run("true").status == 0
    assert Held.only(lab).id == young.id
    for held in old:
        held.assert_gone()


def test_reapers_that_race_count_each_session_once(lab):
    dead = [abandon(lab) for _ in range(4)]
    reapers = [subprocess.Popen([FUMEHOOD, "reap", *NOW], env=lab.environment) for _ in range(4)]
    assert [reaper.wait(PATIENCE) for reaper in reapers] == [0] * 4
    Metrics(lab).assert_sums([lab.json("show", held.id) for held in dead])


def test_it_removes_the_lock_of_a_supervisor_that_died_taking_it(lab):
    assert lab.run("true").status == 0
    old, starting = (lab.state / f"live/{digit * 12}.lock.new" for digit in "01")
    old.touch()
    starting.touch()
    os.utime(old, (0, 0))
    succeed(lab, "reap", *NOW)
    assert (old.exists(), starting.exists()) == (False, True)


def test_two_state_folders_do_not_see_each_other(lab):
    held, other = abandon(lab), ("--state-dir", lab.top / "other-state")
    assert lab.run("true", *other).status == 0
    assert outcomes(lab.json("reap", *NOW, *other)) == {}
    assert lab.fumehood("stop", held.id, *other).status == 2
    assert held.scratch.exists()
