"""A new version is installed while sessions run."""

import json
import os
import shutil
import socket
import struct
import subprocess
import sys

import pytest

from tests.footprint import PINS
from tests.lifecycle.trial import Trial, denials_in
from tests.lifecycle.watch import Held, Metrics, read_line, server, succeed
from tests.machine import FUMEHOOD, PATIENCE
from tests.upgrades.installation import CURRENT, copy_package

pytestmark = [pytest.mark.user("nobody"), pytest.mark.alone]

START = "import sys; sys.path.insert(0, {!r}); from fumehood.cli.main import main; sys.exit(main())"
# The supervisor makes its scratch folder after it has loaded the programs, and before it enters them.
REAP_MEANWHILE = f"""
import os, sys
def on_event(event, arguments):
    if event == "os.mkdir" and arguments[0].endswith("/masks"):
        os.system("{FUMEHOOD} reap >reaped")
sys.addaudithook(on_event)
"""


def install_other_version(lab, prelude=""):
    """Bytes after an object's end change its name and nothing else. It has no third-party library."""
    site = lab.top / "old-version"
    copy_package(CURRENT, site)
    for compiled in site.rglob("*.bpf.o"):
        compiled.write_bytes(compiled.read_bytes() + os.urandom(16))
    return site, [sys.executable, "-I", "-S", "-c", prelude + START.format(str(site))]


def upgrade_under_a_session(lab):
    site, old_fumehood = install_other_version(lab)
    trial = Trial(lab)
    line = [*old_fumehood, *lab.run_line(trial.command, *trial.flags, "--receipt", lab.top / "receipt")[1:]]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, cwd=lab.root, env=lab.environment, **pipes) as trial.client:
        assert read_line(trial.client.stdout) == "ready"
        old = Held.only(lab)
        shutil.rmtree(site)

        new = lab.run(f"touch {lab.outside}/no")
        assert new.denials == {("write", str(lab.outside / "no"))}
        succeed(lab, "reap")
        port = int(succeed(lab, "exec", old.id, "--", *server()).stdout)
        trial.check()
        trial.say(0)
        assert trial.client.wait(PATIENCE) == 0

    receipt = json.loads((lab.top / "receipt").read_text())
    assert (receipt["state"], receipt["complete"]) == ("exited", True)
    assert denials_in(receipt) == trial.denials
    assert [each["ports"] for each in receipt["leftovers"]] == [[port]]
    Metrics(lab).assert_sums([receipt, new.receipt])
    old.assert_gone()
    assert old.links() == []
    succeed(lab, "reap")
    assert not (PINS / old.manifest["pins"]).exists()


@pytest.mark.native
def test_a_running_session_stays_enforced_and_recorded(lab):
    upgrade_under_a_session(lab)


@pytest.mark.long
@pytest.mark.guest
def test_the_same_in_a_guest_where_loading_programs_is_slow(lab):
    upgrade_under_a_session(lab)


@pytest.mark.native
def test_a_start_survives_another_versions_reap(lab):
    _, old_fumehood = install_other_version(lab, REAP_MEANWHILE)
    run = lab.call(*old_fumehood, *lab.run_line(f"touch yes {lab.outside}/no")[1:])
    succeed(lab, "reap")
    assert run.status == 1, run.stderr
    assert (lab.root / "reaped").read_text() == "nothing to reap\n"
    assert ((lab.root / "yes").exists(), (lab.outside / "no").exists()) == (True, False)


@pytest.mark.native
def test_a_later_client_is_told_to_restart_for_what_the_supervisor_does_not_know(lab):
    session = lab.run("true", "--keep").receipt["session"]

    def answer_to(kind):
        body = json.dumps([kind, {"protocol": 99}]).encode()
        with socket.socket(socket.AF_UNIX) as supervisor:
            supervisor.settimeout(PATIENCE)
            supervisor.connect(str(lab.state / f"live/{session}.socket"))
            supervisor.sendall(struct.pack("<I", len(body)) + body)
            return json.loads(supervisor.recv(1 << 16)[4:])

    assert answer_to("asks") == ["asks", {"asks": [], "protocol": 2}]
    kind, fields = answer_to("from-the-future")
    assert (kind, "restart the session" in fields["fix"]) == ("error", True)
