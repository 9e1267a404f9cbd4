"""The part of `fumehood_enforcement_up` that depends on the kernel."""

import ctypes
import os
import struct
import time

import pytest

from tests.footprint import PINS
from tests.lab import wait_for
from tests.lifecycle import bpf_objects
from tests.lifecycle.watch import Metrics, keep, kill, succeed

pytestmark = pytest.mark.user("nobody")

STRANGER = {"user": "daemon", "group": "daemon", "extra_groups": []}


def detach_a_socket_program(held):
    """From this session's cgroup alone."""
    get_pinned, detach = 7, 9
    pin = min((PINS / held.manifest["pins"]).glob("cgroup/*"))
    name = ctypes.create_string_buffer(bytes(pin))
    program, _ = bpf_objects._bpf(get_pinned, struct.pack("Q", ctypes.addressof(name)))
    cgroup = os.open(f"{held.cgroup}/agent", os.O_RDONLY)
    assert bpf_objects._bpf(detach, struct.pack("III", cgroup, program, int(pin.name)))
    os.close(cgroup)
    os.close(program)


def test_the_canary_updates_two_series_and_leaves_nothing_else(lab):
    blank, started = Metrics(lab).samples, time.time()
    assert succeed(lab, "canary", "--backend", lab.backend).stdout == f"{lab.backend}: the canary passed\n"
    metrics = Metrics(lab, **STRANGER)
    assert metrics("enforcement_up", backend=lab.backend) == 1
    assert started < metrics("canary_timestamp_seconds") < time.time()
    assert [each for each in metrics.samples if "backend" not in each.labels] == blank
    assert lab.json("ls") == []
    assert sorted(path.name for path in lab.state.iterdir()) == ["live", "metrics", "sessions"]
    succeed(lab, "canary", "--backend", lab.backend, "--forget")
    assert Metrics(lab).samples == blank


@pytest.mark.parametrize("supervisor", ["lives", pytest.param("is dead", marks=pytest.mark.native)])
def test_a_program_taken_off_a_cgroup_shows_without_root(lab, supervisor):
    held = keep(lab)
    if supervisor == "is dead":
        kill(held.supervisor)
    assert Metrics(lab)("enforcement_up") == Metrics(lab, **STRANGER)("enforcement_up") == 1
    detach_a_socket_program(held)
    assert Metrics(lab)("enforcement_up") == 0
    if supervisor == "is dead":
        run = lab.fumehood("canary", "--backend", lab.backend)
        assert run.status == 1 and held.id in run.stderr
    wait_for(lambda: Metrics(lab, **STRANGER)("enforcement_up") == 0, "the gauge to fall")
    succeed(lab, "stop", held.id)
    assert Metrics(lab, **STRANGER)("enforcement_up") == 1
