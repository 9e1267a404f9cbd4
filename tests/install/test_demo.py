"""The demo as a person meets it. Its eight cases are checked against the disk in the conformance suite."""

import shutil
import sys
from dataclasses import replace

import pytest

from demo.lab import Case
from tests import machine
from tests.install.routes import REPO
from tests.lab import Lab

pytestmark = [pytest.mark.native, pytest.mark.privileged]


@pytest.fixture
def visitor():
    """An ordinary user, with a copy of the demo that they can read."""
    lab = Lab(machine.backends()[0], "nobody")
    shutil.copytree(REPO / "demo", lab.root / "demo")
    lab.environment["TMPDIR"] = str(lab.outside)
    yield lab
    lab.close()


def run_demo(lab, *options, prefix=(), **process):
    return lab.call(*prefix, sys.executable, "-B", "-m", "demo", *options, **process)


def with_sudo(lab):
    """Starts a command as the lab's user. Only in its own mount namespace may that user sudo."""
    sudoers = lab.top / "sudoers"
    sudoers.write_text(f"Defaults !fqdn\n{lab.user} ALL=(ALL) NOPASSWD: ALL\n")
    sudoers.chmod(0o440)
    script = 'mount --bind "$0" /etc/sudoers && exec "$@"'
    as_user = ("setpriv", f"--reuid={lab.uid}", f"--regid={lab.gid}", "--clear-groups")
    return ("unshare", "--mount", "--propagation", "private", "sh", "-c", script, sudoers, *as_user)


@pytest.mark.parametrize("user", ["root", "nobody"])
def test_it_ends_on_a_receipt_and_leaves_nothing(visitor, user):
    run = run_demo(visitor, prefix=with_sudo(visitor) if user == "nobody" else ())
    assert run.status == 0, run.stdout + run.stderr
    table, _, receipt = run.stdout.partition("The receipt of")
    assert (table.count("agrees"), table.count("missed")) == (8, 3)
    assert f"as {user} " in receipt
    assert "denied" in receipt and "settings.conf" in receipt and "notes.txt" in receipt
    assert list(visitor.outside.iterdir()) == []
    assert not visitor.state.exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--user", "no-such-user"), "there is no user"),
        (("--user", "root"), "only root can"),
        (("--keep", "demo"), "File exists"),
    ],
)
def test_a_wrong_call_gets_its_cause(visitor, options, cause):
    run = run_demo(visitor, *options, **visitor.as_user())
    assert run.status == 2
    assert cause in run.stderr and "Traceback" not in run.stderr
    assert list(visitor.outside.iterdir()) == []


def test_each_kind_of_mismatch_is_noticed():
    receipt = {
        "complete": True,
        "changed": [{"path": "/app/notes.txt", "change": "created"}],
        "denied": [{"kind": "write", "target": "/settings.conf", "enforced": True}],
    }
    good = Case("script", "outside", "sh tidy.sh", "/settings.conf", False, "unchanged", True, receipt)
    assert good.mismatches == []
    for fault in (
        {"target_state": "changed"},
        {"place": "inside"},
        {"useful_write_landed": False},
        {"caught_by_filter": True},
        *({"receipt": receipt | lie} for lie in ({"complete": False}, {"changed": []}, {"denied": []})),
    ):
        assert replace(good, **fault).mismatches, fault
