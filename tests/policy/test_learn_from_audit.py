"""An audit, the policy learnt from it, and a run under that policy."""

import os
import tomllib

import pytest

from tests.lab import PYTHON

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]

WORK = """
import os, socket, sys, tempfile
outside, name = sys.argv[1], os.urandom(4).hex()
for folder in (os.path.expanduser(f"~/.cache/tool/{name}"), f"{outside}/reports"):
    os.makedirs(folder, exist_ok=True)
    open(f"{folder}/{name}", "w").close()
with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    open(f"{folder}/scratch", "w").close()
socket.socket(socket.AF_UNIX).connect(sys.argv[2])
"""


def test_a_learnt_policy_lets_the_run_through_and_little_else(lab):
    reports = lab.folder("app-old/reports")
    address = lab.folder("service") / "db.sock"
    listener = lab.listen(address)
    secret = lab.file("app/.env")
    work = [*PYTHON, "-c", WORK, lab.outside, address]

    audit = lab.run(work, "--audit", "--deny-read", secret)
    assert audit.status == 0, audit.stderr
    assert audit.receipt["denied"] and not any(each["enforced"] for each in audit.receipt["denied"])
    learnt = lab.fumehood("policy", "learn", "last")
    assert learnt.status == 0, learnt.stderr
    assert tomllib.loads(learnt.stdout)["files"] == {
        "roots": [str(lab.root)],
        "allow_write": [str(reports), "~/.cache/tool"],
        "deny_read": [":roots/.env"],
        "private_tmp": True,
    }

    policy = lab.file("learnt.toml", learnt.stdout)
    again = lab.run(work, "--policy", policy)
    assert (again.status, again.denials) == (0, set()), again.stderr
    assert (len(os.listdir(reports)), listener.arrivals()) == (2, 2)

    stray = lab.run(f"echo > ~/.cache/other; echo > {lab.outside}/other; cat .env", "--policy", policy)
    assert "original" not in stray.stdout
    assert not (lab.home / ".cache/other").exists() and not (lab.outside / "other").exists()


def test_a_start_up_file_is_named_but_not_allowed(lab):
    bashrc, note = lab.file("home/.bashrc"), lab.file("home/notes/today")
    script = "echo x >> ~/.bashrc; echo x >> ~/notes/today"
    lab.run(script)
    learnt = lab.fumehood("policy", "learn", "last").stdout
    assert '# "~/.bashrc",' in learnt
    lab.run(script, "--policy", lab.file("learnt.toml", learnt))
    assert (bashrc.read_text(), note.read_text()) == ("original\n", "original\nx\n")
