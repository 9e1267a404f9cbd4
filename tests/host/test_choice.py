"""Which back end a host gets, and what `doctor` says of it."""

import os

import pytest

from tests import machine
from tests.footprint import footprint
from tests.host.private_mounts import PrivateMounts
from tests.host.refusal import assert_refused
from tests.lab import Lab, wait_for

pytestmark = pytest.mark.privileged


@pytest.fixture
def lab():
    lab = Lab("auto", "nobody")
    yield lab
    lab.close()


def test_doctor_and_auto_agree(lab):
    # The tests in that guest use one back end, but both work there.
    expected = ["bpf-lsm", "namespace"] if machine.GUEST == "6.12-systemd" else list(machine.backends())
    report = lab.json("doctor")
    assert (report["ok"], report["backend"]) == (True, expected[0])
    assert [name for name, backend in report["backends"].items() if backend["ok"]] == expected
    assert all(check["ok"] for check in report["checks"])
    assert "unknown-hooks" not in str(report["backends"]["bpf-lsm"]["gaps"])
    assert lab.run("true").receipt["backend"] == expected[0]
    # The trials left no record.
    assert len(os.listdir(lab.state / "sessions")) == 1


@pytest.mark.native
def test_doctors_text_says_what_its_json_does(lab):
    report, text = lab.json("doctor"), lab.fumehood("doctor")
    assert (text.status, text.stderr) == (0, "")
    assert text.stdout.endswith(f"`fumehood run` uses {report['backend']}.\n")
    for name, backend in report["backends"].items():
        words = [f"{name}: works"] if backend["ok"] else [backend["cause"], backend["fix"]]
        assert all(each in text.stdout for each in (*words, *(gap["text"] for gap in backend["gaps"])))


@pytest.mark.guest("6.12-no-bpf")
def test_without_bpf_among_the_security_modules(lab):
    doctor = lab.fumehood("doctor")
    assert (doctor.status, "bpf-lsm: not available" in doctor.stdout) == (0, True)
    run = lab.run("touch ran", "--backend", "bpf-lsm")
    assert_refused(run, "active security modules", "lsm=")
    assert all(line.removeprefix("fumehood: ") in doctor.stdout for line in run.stderr.splitlines())
    assert ",bpf to the boot options" in run.stderr
    assert not (lab.root / "ran").exists()


@pytest.mark.guest("6.1-arm64")
def test_a_kernel_that_loads_the_programs_and_cannot_attach_them(lab):
    assert_refused(lab.run("touch ran", "--backend", "bpf-lsm"), "cannot attach", "Linux 6.4")
    assert not (lab.root / "ran").exists()


@pytest.mark.guest("6.12-no-bpf")
def test_the_canary_catches_programs_that_attach_and_enforce_nothing(lab):
    listing = lab.file("lsm", "capability,landlock,bpf")
    with PrivateMounts(f"mount --bind {listing} /sys/kernel/security/lsm") as host:
        before = footprint()
        run = lab.call(*host.enter, *lab.run_line(["touch", lab.root / "ran"]))
        assert_refused(run, "the canary failed: bpf-lsm let through a forbidden write", "doctor")
        wait_for(lambda: footprint() <= before, "all to be taken down")
        doctor = lab.call(*host.enter, machine.FUMEHOOD, "doctor")
    assert not (lab.root / "ran").exists()
    assert 'fumehood_enforcement_up{backend="bpf-lsm"} 0' in lab.fumehood("metrics").stdout
    assert lab.json("ls") == []
    assert (doctor.status, "FAIL  trial: the canary failed" in doctor.stdout) == (1, True)
    assert doctor.stdout.endswith("`--backend namespace` works.\n")
