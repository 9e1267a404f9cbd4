"""On a host that lacks something, nothing runs, and both `run` and `doctor` say what and how to get it."""

import json

import pytest

from tests.host.private_mounts import PrivateMounts
from tests.host.refusal import assert_refused
from tests.machine import FUMEHOOD

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]
CGROUPS = "$(findmnt -rn -t cgroup2 -o TARGET)"
LIBBPF = "$(ldconfig -p | awk '/libbpf.so.1 /{print $NF; exit}')"
NO_CAPABILITIES = ("setpriv", "--bounding-set=-all")


@pytest.mark.parametrize(
    ("script", "prefix", "stage", "cause", "fix"),
    [
        ("true", NO_CAPABILITIES, "privilege", "CAP_SYS_ADMIN", "sudo"),
        ("true", ("unshare", "--map-root-user"), "privilege", "CAP_SYS_ADMIN", "user namespace"),
        ("mount -t tmpfs none /sys/kernel/btf", (), "btf", "BTF", "CONFIG_DEBUG_INFO_BTF"),
        (f"umount -l {CGROUPS}", (), "cgroup-v2", "cgroup v2", "mount -t cgroup2"),
        (f"mount -t tmpfs none {CGROUPS}", (), "cgroup-v2", "cgroup v2", "mount -t cgroup2"),
        (f"mount -o remount,bind,ro {CGROUPS}", (), "cgroup-v2", "cgroup v2", "mount -t cgroup2"),
        (f"mount --bind /dev/null {LIBBPF}", (), "libbpf", "libbpf", "apt install libbpf1"),
    ],
    ids=[
        "capabilities",
        "user-namespace",
        "btf",
        "no-cgroups",
        "covered-cgroups",
        "read-only-cgroups",
        "libbpf",
    ],
)
def test_what_is_missing_is_named(lab, script, prefix, stage, cause, fix):
    with PrivateMounts(script) as host:
        inside = (*host.enter, *prefix)
        assert_refused(lab.call(*inside, *lab.run_line(["touch", lab.root / "ran"])), cause, fix)
        text, document = (lab.call(*inside, FUMEHOOD, "doctor", *flags) for flags in ([], ["--json"]))
    assert not (lab.root / "ran").exists()
    assert (text.status, document.status, text.stderr) == (1, 1, "")
    report = json.loads(document.stdout)
    failed = report["checks"][-1]
    assert (report["ok"], report["backend"], failed["name"], failed["ok"]) == (False, None, stage, False)
    assert cause in failed["cause"] and fix in failed["fix"]
    assert f"FAIL  {stage}: {failed['cause']}" in text.stdout and failed["fix"] in text.stdout


@pytest.mark.parametrize(
    ("script", "prefix", "cause"),
    [
        ("mount --bind /dev/null /usr/bin/sudo", (), "not installed"),
        ("true", ("--no-new-privs",), "gain none"),
    ],
    ids=["no-sudo", "no-new-privileges"],
)
def test_an_ordinary_user_with_no_way_to_root(lab, script, prefix, cause):
    with PrivateMounts(script) as host:
        user = (*host.enter, "setpriv", f"--reuid={lab.uid}", f"--regid={lab.gid}", "--clear-groups", *prefix)
        assert_refused(lab.call(*user, *lab.run_line(["touch", lab.root / "ran"])), cause, "as root")
        doctor = lab.call(*user, FUMEHOOD, "doctor")
    assert not (lab.root / "ran").exists()
    assert (doctor.status, cause in doctor.stdout) == (2, True)


def test_a_missing_root(lab):
    run = lab.run("touch ran", "--root", lab.root, "--root", lab.top / "missing")
    assert_refused(run, f"{lab.top}/missing", "--root")
    assert not (lab.root / "ran").exists()
    assert lab.json("ls") == []
