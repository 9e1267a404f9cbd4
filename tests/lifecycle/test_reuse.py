"""run --keep --reuse --name N"""

import os
import signal

import pytest

from tests.lab import wait_for
from tests.lifecycle.watch import BACKGROUND, Held, assert_explained, keep, kill, succeed
from tests.machine import PATIENCE

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]

REUSE = ("--keep", "--reuse", "--name", "dev")


def test_the_same_policy_joins_however_it_is_spelt(lab):
    one, two = lab.folder("one"), lab.folder("two")
    first = lab.run(BACKGROUND, *REUSE, "--allow-write", one, "--allow-write", two)
    second = lab.run("touch new; exit 5", *REUSE, "--allow-write", "../two/", "--allow-write", one)
    assert second.status == 5
    assert second.receipt["session"] == first.receipt["session"] == Held.only(lab).id
    assert second.changes == {str(lab.root / "new"): "created"}
    assert (second.receipt["state"], second.receipt["exit_code"]) == ("kept", 0)


def test_another_policy_is_refused_with_the_difference(lab):
    keep(lab, "true", *REUSE, "--deny-exec", "/usr/bin/env")
    run = lab.run("touch ran", *REUSE, "--allow-write", lab.outside)
    assert_explained(run, 125, "-exec.deny /usr/bin/env", f"+files.allow_write {lab.outside}")
    assert "files.roots" not in run.stderr
    assert not (lab.root / "ran").exists()


def test_another_owner_is_refused(lab):
    keep(lab, "true", *REUSE)
    assert_explained(lab.run("touch ran", *REUSE, "--user", "daemon"), 125, "another user")
    assert not (lab.root / "ran").exists()


def test_a_live_name_is_not_taken_twice(lab):
    keep(lab, "true", "--name", "dev")
    assert_explained(lab.run("true", "--name", "dev"), 125, "--reuse")


def test_racing_starts_make_one_session(lab):
    clients = [lab.start("echo $FUMEHOOD_SESSION", *REUSE) for _ in range(6)]
    answers = {client.communicate(timeout=PATIENCE)[0].strip() for client in clients}
    assert [client.returncode for client in clients] == [0] * 6
    assert answers == {Held.only(lab).id} == {each["session"] for each in lab.json("ls")}


def test_the_name_of_a_session_that_is_no_longer_live_starts_a_new_one(lab):
    stopped = keep(lab, "true", *REUSE)
    succeed(lab, "stop", "dev")
    abandoned = keep(lab, BACKGROUND, *REUSE)
    kill(abandoned.supervisor)
    live = keep(lab, "true", *REUSE)
    assert len({stopped.id, abandoned.id, live.id}) == 3
    assert lab.json("show", "dev")["session"] == live.id


def test_a_start_that_meets_an_ending_session_makes_a_new_one(lab):
    ending = keep(
        lab, "(trap 'touch ending' TERM; touch up; while :; do sleep 1; done) >/dev/null 2>&1 &", *REUSE
    )
    wait_for((lab.root / "up").exists, "the trap")
    os.kill(ending.supervisor, signal.SIGTERM)
    wait_for((lab.root / "ending").exists, "the grace to begin")
    assert keep(lab, "true", *REUSE).id != ending.id
