"""What sets Ubuntu apart, as far as Debian's packages can show it. tests/client has sudo-rs's share."""

import os
import re

import pytest

from tests.host.private_mounts import PrivateMounts
from tests.machine import FUMEHOOD

pytestmark = [pytest.mark.guest("ubuntu-like"), pytest.mark.user("nobody")]
# Only Ubuntu's kernel has the switch. There, it puts whoever makes a user namespace under such a profile.
# The pattern lets a profile with the exact path win.
LIMIT = """abi <abi/4.0>,
profile unprivileged_userns /usr/bin/bwra? flags=(attach_disconnected) {
  allow all,
  deny capability,
}
"""
SWITCH = """mount -t proc proc /mnt; mount -t tmpfs kernel /proc/sys/kernel
ln -s /mnt/sys/kernel/* /proc/sys/kernel; echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns"""
INNER = ["bwrap", "--unshare-all", "--bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]


def test_the_likeness_is_what_it_claims(lab):
    assert (
        "sudo-rs" in lab.call("sudo", "--version").stdout and "uutils" in lab.call("ls", "--version").stdout
    )
    assert os.path.samefile("/usr/bin/rm", "/usr/bin/ls")


def test_doctor_explains_apparmors_limit_and_its_fix_works(lab):
    assert lab.call("/usr/sbin/apparmor_parser", "-K", lab.file("limit", LIMIT)).status == 0
    inner = lab.run_line([*INNER, "touch", str(lab.root / "inner")])
    with PrivateMounts(SWITCH) as host:
        stopped = lab.call(*host.enter, *inner)
        assert stopped.status == 1 and "inner-sandbox" in stopped.stderr and "AppArmor" in stopped.stderr
        assert not (lab.root / "inner").exists()

        as_user = ("env", f"SUDO_UID={lab.uid}", f"SUDO_GID={lab.gid}", "SUDO_USER=nobody")
        doctor = lab.call(*host.enter, *as_user, FUMEHOOD, "doctor")
        install, *fix = re.findall(r"^ {10}(\S.*)", doctor.stdout, re.MULTILINE)
        assert doctor.status == 0 and install.startswith("apt install")  # the guest has those packages
        followed = lab.call("sh", "-ec", "\n".join(["PATH=/usr/sbin:$PATH", *fix]))
        assert followed.status == 0, followed.stderr

        started = lab.call(*host.enter, *inner)
        assert started.status == 0 and "AppArmor" not in started.stderr, started.stderr
        assert "AppArmor" not in lab.call(*host.enter, *as_user, FUMEHOOD, "doctor").stdout
    assert (lab.root / "inner").exists()


def test_rules_and_the_record_tell_the_coreutils_apart(lab):
    lab.file("app/kept")
    listed = lab.run(
        "ls; rm kept; mkdir made", "--only-exec", "sh", "--only-exec", "ls", "--only-exec", "mkdir"
    )
    assert (listed.stdout, listed.changes) == ("kept\n", {f"{lab.root}/made": "created"})
    assert [os.path.basename(target) for _, target in listed.denials] == ["rm"]
    assert [os.path.basename(each["exe"]) for each in listed.receipt["ran"][1:]] == ["ls", "mkdir"]
    for flags in (("--deny-exec", "rm"), ("--deny-command", "rm")):
        denied = lab.run("rm kept; ls", *flags)
        assert denied.stdout == "kept\nmade\n" and len(denied.denials) == 1, denied.stderr
