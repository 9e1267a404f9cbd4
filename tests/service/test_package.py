"""The life of the package, under a real systemd. The guest's files are thrown away with it."""

import json
import os
import pwd
import shutil
from pathlib import Path

import pytest

from tests.guests.kernels import dev_dir
from tests.lab import Lab, wait_for
from tests.lifecycle.watch import BACKGROUND, assert_explained, is_alive
from tests.machine import IS_ARM64, PATIENCE

pytestmark = [
    pytest.mark.privileged,
    pytest.mark.guest("6.12-systemd", "6.12-arm64-systemd"),
    pytest.mark.long,
]

USER, STATE = "fhtest-member", Path("/var/lib/fumehood")
# In an arm64 guest, dpkg's database is still that of this machine.
INSTALL = ("dpkg", "--force-unsafe-io", *(["--force-depends"] if IS_ARM64 else []), "--install")
FOR_SHELL_AND_MAN = (
    "bash-completion/completions/fumehood",
    "zsh/vendor-completions/_fumehood",
    "fish/vendor_completions.d/fumehood.fish",
    "man/man1/fumehood.1.gz",
    "man/man5/fumehood-policy.5.gz",
)


@pytest.fixture
def lab():
    assert os.system(f"/usr/sbin/useradd --create-home {USER}") == 0
    shutil.rmtree(STATE, ignore_errors=True)
    Path("/usr/bin/sudo").unlink()
    lab = Lab("auto", USER)
    del lab.environment["FUMEHOOD_STATE_DIR"]
    yield lab
    lab.close()


def as_root(lab, *argv):
    run = lab.call(*argv, timeout=3 * PATIENCE)
    assert run.status == 0, run.stdout + run.stderr
    return run.stdout


def as_user(lab, *argv):
    """As after a new login, in a slice of their own."""
    login = ("systemd-run", "--quiet", "--scope", f"--slice=user-{lab.uid}.slice")
    identity = ("setpriv", f"--reuid={lab.uid}", f"--regid={lab.gid}", "--init-groups")
    return lab.call(*login, *identity, "/usr/bin/fumehood", *argv)


def test_install_run_upgrade_and_remove(lab):
    package = max((dev_dir() / "deb").glob(f"*_{'arm64' if IS_ARM64 else 'amd64'}.deb"), key=os.path.getmtime)
    as_root(lab, *INSTALL, package)
    files = as_root(lab, "dpkg", "--listfiles", "fumehood").split()
    assert {f"/usr/share/{each}" for each in FOR_SHELL_AND_MAN} <= set(files)
    assert_explained(as_user(lab, "run", "--", "true"), 125, f"usermod -aG fumehood {USER}")
    as_root(lab, "usermod", "-aG", "fumehood", USER)

    held = {}
    for backend in ("bpf-lsm", "namespace"):
        run = as_user(
            lab, "run", "--backend", backend, "--keep", "--name", backend, "--", "sh", "-c", BACKGROUND
        )
        assert run.status == 0, run.stderr
    for path in STATE.glob("live/*.json"):
        manifest = json.loads(path.read_text())
        held[path.stem] = manifest["supervisor_pid"]
        assert f"/user-{lab.uid}.slice/fumehood-{path.stem}.scope/" in manifest["cgroup"]
        assert (
            f"Uid:\t{pwd.getpwnam('fumehood').pw_uid}\t"
            in Path(f"/proc/{held[path.stem]}/status").read_text()
        )

    service = as_root(lab, "systemctl", "show", "-p", "MainPID", "fumehood.service")
    as_root(lab, *INSTALL, package)
    assert as_root(lab, "systemctl", "show", "-p", "MainPID", "fumehood.service") != service
    assert len(held) == 2 and all(map(is_alive, held.values()))
    for session in held:
        assert as_user(lab, "exec", session, "--", "touch", session, lab.outside / "no").status == 1
        assert as_user(lab, "stop", session).status == 0
        receipt = json.loads(as_user(lab, "show", session, "--json").stdout)
        assert receipt["complete"] and [each["target"] for each in receipt["denied"]] == [f"{lab.outside}/no"]
    assert (sorted(os.listdir(lab.root)), os.listdir(lab.outside)) == (sorted(held), [])
    # The socket starts it again.
    as_root(lab, "systemctl", "stop", "fumehood.service")
    assert as_user(lab, "run", "--", "true").status == 0

    as_root(lab, "dpkg", "--purge", "fumehood")
    assert not any(
        map(os.path.lexists, ("/usr/bin/fumehood", "/usr/lib/fumehood", "/run/fumehood/service.sock"))
    )
    wait_for(lambda: not list(STATE.glob("live/*.lock")), "the last session to be cleared up")
    for session in held:
        assert lab.fumehood("verify", session, "--key", STATE / "keys/seal.pub").status == 0
