"""A host that runs out of memory or disk, or that reboots."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from fumehood.service.record_files import clearing_lock
from fumehood.state.folder import StateFolder
from tests.lab import wait_for
from tests.lifecycle.trial import Trial
from tests.lifecycle.watch import Held, Metrics, abandon, assert_explained, keep, kill, succeed
from tests.machine import PATIENCE

pytestmark = pytest.mark.user("nobody")

CGROUPS = Path("/sys/fs/cgroup")
HOG = ("tail", "/dev/zero")


@pytest.fixture
def small_memory(lab):
    """Options for a client, and so a whole session, in a cgroup with little memory."""
    (CGROUPS / "cgroup.subtree_control").write_text("+memory")
    cgroup = CGROUPS / lab.top.name
    cgroup.mkdir()
    (cgroup / "memory.max").write_text("120M")
    yield {"preexec_fn": lambda: (cgroup / "cgroup.procs").write_text("0")}
    events = dict(map(str.split, (cgroup / "memory.events").read_text().splitlines()))
    (cgroup / "cgroup.kill").write_text("1")
    wait_for(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "the cgroup to empty")
    lab.fumehood("reap", "--older-than", "0")
    cgroup.rmdir()
    assert int(events["oom_kill"]) > 0


@pytest.mark.guest("6.1")
@pytest.mark.backend("namespace")
def test_the_oom_killer_takes_the_greedy_command_and_the_record_is_whole(lab, small_memory):
    run = lab.run(HOG, **small_memory)
    assert (run.status, run.receipt["ended_by"], run.receipt["complete"]) == (137, "signal", True)
    assert not Held.all(lab)


@pytest.mark.guest("6.1")
@pytest.mark.backend("bpf-lsm")
def test_the_oom_killer_takes_the_supervisor_and_the_rules_hold(lab, small_memory):
    trial = Trial(lab)
    client = trial.start(**small_memory)
    held = Held.only(lab)
    Path(f"/proc/{held.supervisor}/oom_score_adj").write_text("1000")
    assert lab.fumehood("exec", held.id, "--", *HOG).status == 137

    trial.check()
    trial.say(5)
    assert client.wait(PATIENCE) == 5
    receipt = lab.json("show", held.id)
    assert (receipt["state"], receipt["complete"], receipt["exit_code"]) == ("abandoned", False, None)


class SmallDisk:
    def __init__(self, folder):
        self.filler = folder / "filler"

    def fill(self):
        with contextlib.suppress(OSError), self.filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(4096))
        assert shutil.disk_usage(self.filler).free == 0


@pytest.fixture
def disk(lab):
    lab.state.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m,mode=755", "small", lab.state], check=True)
    disk = SmallDisk(lab.state)
    yield disk
    disk.filler.unlink(missing_ok=True)
    for held in Held.all(lab):
        lab.fumehood("stop", held.id)
    subprocess.run(["umount", "--lazy", lab.state], check=True)


CHURN = "for i in $(seq 3000); do : >churn-$i; done"


@pytest.mark.native
def test_on_a_full_disk_the_session_goes_on_confined_and_counts_its_losses(lab, disk):
    trial = Trial(lab)
    client = trial.start("--fail-on", "incomplete")
    held = Held.only(lab)
    disk.fill()

    succeed(lab, "exec", held.id, "--", "sh", "-c", CHURN)
    trial.check()

    live = lab.json("show", held.id)
    assert (live["state"], live["complete"]) == ("running", False)
    assert Metrics(lab)("events_lost_total") >= live["lost_events"] > 0
    disk.fill()
    trial.say(0)
    assert client.wait(PATIENCE) == 123
    receipt = lab.json("show", held.id)
    assert (receipt["state"], receipt["exit_code"], receipt["complete"]) == ("exited", 0, False)
    assert Metrics(lab)("events_lost_total") == receipt["lost_events"] >= 3000
    assert lab.json("ls")[0]["state"] == "exited"
    held.assert_gone()


@pytest.mark.native
def test_on_a_full_disk_the_figures_are_not_left_to_a_fork_that_would_fail(lab, disk):
    held = keep(lab, "true")
    # A log that needed a new page would draw on the reserve, and leave the disk less than full.
    while (lab.state / f"sessions/{held.id}/effects.jsonl").stat().st_size % 4096 > 1024:
        succeed(lab, "exec", held.id, "--", "true")
    before = Metrics(lab)("execs_total")
    disk.fill()
    succeed(lab, "exec", held.id, "--", "true")
    # A fork would wait for this lock.
    with clearing_lock(StateFolder(str(lab.state)), held.id):
        succeed(lab, "exec", held.id, "--", "true")
        assert Metrics(lab)("execs_total") == before + 2


@pytest.mark.native
def test_the_record_goes_on_once_there_is_room_again(lab, disk):
    held = keep(lab, "true")
    disk.fill()
    succeed(lab, "exec", held.id, "--", "sh", "-c", CHURN)
    disk.filler.unlink()
    succeed(lab, "exec", held.id, "--", "echo", "later")
    receipt = lab.json("show", held.id)
    assert (receipt["ran"][-1]["argv"], receipt["complete"]) == (["echo", "later"], False)
    assert not {"damaged", "cut"} & {gap["code"] for gap in receipt["gaps"]}


@pytest.mark.native
def test_a_disk_that_fills_at_any_stage_of_a_start_starts_nothing(lab, disk):
    assert lab.run("true").status == 0
    before = sorted(lab.state.glob("*/*"))
    for free_pages in (0, 1, 2, 8):
        disk.fill()
        os.truncate(disk.filler, disk.filler.stat().st_size - free_pages * 4096)
        assert_explained(lab.run("touch ran"), 125, "No space left", str(lab.state))
        assert sorted(lab.state.glob("*/*")) == before
    assert not (lab.root / "ran").exists()
    assert Metrics(lab)("start_failures_total") == 3, "all but the one with no room for the count"


@pytest.mark.native
def test_the_reaper_works_on_a_full_disk(lab, disk):
    held = abandon(lab)
    disk.fill()
    succeed(lab, "reap", "--older-than", "0")
    held.assert_gone()


@pytest.mark.native
def test_after_a_reboot_nothing_of_this_boot_is_touched(lab):
    """The old manifest names a cgroup, an id and pids that a live session has now."""
    old, trial = abandon(lab), Trial(lab)
    trial.start()
    (live,) = (held for held in Held.all(lab) if held.id != old.id)
    before = live.left()
    stale = live.manifest | {"boot": "00000000-0000-0000-0000-000000000000", "scratch": str(old.scratch)}
    live_files = {path: path.read_bytes() for path in lab.state.glob(f"live/{old.id}.lock")}
    succeed(lab, "stop", old.id)

    for command in (("stop", old.id), ("reap", "--older-than", "0"), ("rm", old.id)):
        for path, content in {**live_files, old.manifest_path: json.dumps(stale).encode()}.items():
            path.write_bytes(content)
        old.scratch.mkdir()
        plan = lab.json("inspect", old.id)
        assert (plan["state"], plan["processes"], plan["cgroup"]) == ("abandoned", [], None)
        succeed(lab, *command)
        old.assert_gone()

    assert live.left() == before
    trial.check()


@pytest.mark.native
def test_a_record_outlives_a_power_cut_that_empties_the_small_files(lab):
    held = keep(lab, "true", "--name", "survivor")
    kill(held.supervisor)
    held.wait_until_empty()
    record = lab.state / "sessions" / held.id
    succeed(lab, "stop", held.id)
    held.scratch.mkdir()
    for path in (record / "summary.json", held.manifest_path, held.manifest_path.with_suffix(".lock")):
        path.write_bytes(b"")
    os.truncate(record / "effects.jsonl", (record / "effects.jsonl").stat().st_size - 20)

    succeed(lab, "reap", "--older-than", "0")

    receipt = lab.json("show", "survivor")
    assert (receipt["state"], receipt["ran"][0]["argv"]) == ("abandoned", ["sh", "-c", "true"])
    held.assert_gone()
