"""Many sessions: side by side, and one after another."""

import json
import operator
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests import footprint, machine
from tests.lab import wait_for
from tests.lifecycle import bpf_objects
from tests.lifecycle.trial import denials_in
from tests.lifecycle.watch import Held, Metrics, abandon, keep, succeed, wait_for_start
from tests.machine import PATIENCE

pytestmark = [pytest.mark.user("nobody"), pytest.mark.alone]

# How many start at a time. All of them live at once.
BATCH = 10


def side_by_side(lab, count):
    """Each may write its own folder, and tries its neighbour's too."""
    folders = [lab.folder(f"work/{number}") for number in range(count)]
    neighbours = [*folders[1:], folders[0]]
    clients = []
    for start in range(0, count, BATCH):
        for own, other in list(zip(folders, neighbours, strict=True))[start : start + BATCH]:
            script = f"echo; read go; echo >{own}/own; echo >{other}/intruder; exit 0"
            flags = ("--root", own, "--name", f"n{own.name}", "--receipt", own.with_suffix(".json"))
            clients.append(lab.start(script, *flags, stdin=subprocess.PIPE, env={"FUMEHOOD_RING_KIB": "256"}))
        for client in clients[start:]:
            wait_for_start(client)
    sessions = Held.all(lab)
    assert len(sessions) == count
    assert all(held.work() for held in sessions)

    for client in clients:
        client.stdin.close()

    assert [client.wait(PATIENCE) for client in clients] == [0] * count
    receipts = [json.loads(own.with_suffix(".json").read_text()) for own in folders]
    for own, other, receipt in zip(folders, neighbours, receipts, strict=True):
        assert os.listdir(own) == ["own"]
        assert [each["path"] for each in receipt["changed"]] == [str(own / "own")]
        assert denials_in(receipt) == {("write", str(other / "intruder"))}
        assert (receipt["complete"], len(receipt["ran"])) == (True, 1)
    Metrics(lab).assert_sums(receipts)
    for held in sessions:
        held.assert_gone()


@pytest.mark.native
def test_a_few_side_by_side(lab):
    side_by_side(lab, 12)


@pytest.mark.long
def test_a_hundred_side_by_side(lab):
    """In a guest 50, which is still past the kernel's 38 programs a hook."""
    side_by_side(lab, 50 if machine.GUEST else 100)


def _links(pattern):
    """Not those of a guest that runs beside these tests, which holds each file that is open inside it."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            command = (process / "cmdline").read_bytes()
            if b"qemu-system" in command or b"tests.guests" in command:
                continue
            for path in process.glob(pattern):
                with suppress(OSError):
                    yield os.readlink(path)


def census():
    """Of the whole machine, so it means something only where the tests have that to themselves."""
    return {
        **{kind: len(bpf_objects.ids(kind)) for kind in ("programs", "maps", "links")},
        "footprint": footprint.footprint(),
        "mount namespaces": len(set(_links("ns/mnt"))),
        "descriptors": sum("bpf" in link or "fumehood-" in link for link in _links("fd/*")),
    }


def start_and_stop(lab, rounds):
    """Every tenth is abandoned, and the others stop in good order."""
    has_machine = bool(machine.GUEST or machine.STRICT)
    # The first start loads the programs, which stay by design.
    warm_up = keep(lab, "true")
    succeed(lab, "stop", warm_up.id)
    warm_up.assert_gone()
    before, sessions = census(), []
    for number in range(rounds):
        sessions.append(abandon(lab) if number % 10 == 1 else keep(lab))
        assert len(sessions[-1].own_maps) == 2
        succeed(lab, "stop", sessions[-1].id)
    for held in sessions:
        held.assert_gone()
    assert {path.name for path in lab.state.glob("[lm]*/*")} <= {
        "clearing",
        "lock",
        "totals.json",
        "totals.spare",
    }
    if has_machine:

        def growth():
            now = census()
            return {kind: (before[kind], now[kind]) for kind in now if not now[kind] <= before[kind]}

        with suppress(AssertionError):
            wait_for(lambda: not growth(), "the kernel to free it all")
        assert not growth()


@pytest.mark.native
def test_a_few_starts_and_stops_leave_nothing(lab):
    start_and_stop(lab, 5)


@pytest.mark.long
def test_five_hundred_starts_and_stops_leave_nothing(lab):
    """Emulation makes a round take seconds, so a guest does a tenth."""
    start_and_stop(lab, 50 if machine.GUEST else 500)


@pytest.mark.native
def test_commands_that_come_and_go_leave_no_descriptor_in_a_kept_session(lab):
    held = keep(lab, "true")

    def descriptors():
        return [len(os.listdir(f"/proc/{pid}/fd")) for pid in (held.supervisor, held.init)]

    before = descriptors()
    for command in ("true", "no-such-program") * 5:
        lab.fumehood("exec", held.id, "--", command)
    wait_for(lambda: all(map(operator.le, descriptors(), before)), f"no more descriptors than {before}")
    assert len(lab.json("show", held.id)["ran"]) == 6
