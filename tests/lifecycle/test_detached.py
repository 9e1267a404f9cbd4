"""The alarm for rules that are no longer attached. Every session of the machine shares them."""

import pytest

from tests.lab import wait_for
from tests.lifecycle import bpf_objects
from tests.lifecycle.watch import Metrics, assert_explained, keep

pytestmark = pytest.mark.alone


@pytest.mark.guest("6.1")
@pytest.mark.backend("bpf-lsm")
@pytest.mark.user("nobody")
def test_detached_programs_raise_the_alarm_and_no_command_joins(lab):
    held = keep(lab, "true")
    for link in held.links():
        link.unlink()
    assert Metrics(lab)("enforcement_up", backend=lab.backend) == 0
    wait_for(lambda: not bpf_objects.ids("links"), "the kernel to detach them")
    assert_explained(lab.fumehood("exec", held.id, "--", "touch", "ran"), 125, "canary")
    assert not (lab.root / "ran").exists()
