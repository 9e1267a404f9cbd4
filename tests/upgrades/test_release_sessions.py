"""The current code is installed over the real first release, while that one's sessions run."""

import json
import subprocess

import pytest

from tests.lifecycle.trial import Trial, denials_in
from tests.lifecycle.watch import (
    Held,
    Metrics,
    assert_explained,
    is_listening,
    kill,
    read_line,
    server,
    stopped,
    succeed,
)
from tests.machine import FUMEHOOD, PATIENCE
from tests.upgrades.agent import McpClient, hook_event
from tests.upgrades.installation import Installation, release

pytestmark = pytest.mark.user("nobody")

WORKS, SAYS_TO_RESTART = "works", "says to restart"
RESTART = ("started by an earlier version", "rules and its record still hold", "restart the session")


@pytest.fixture
def installed(lab):
    return Installation(lab.top / "installation", release())


def keep(lab, installed, command, *flags, **options):
    run = lab.call(*installed.run_line(lab, command, "--keep", *flags), **options)
    assert run.status == 0, run.stderr
    return Held.only(lab), run.stdout


def try_hook(lab, session, fumehood=FUMEHOOD):
    run = lab.call(
        fumehood, "exec", session, "--", fumehood, "hook", "claude", input=hook_event("SessionStart")
    )
    if run.stdout:
        assert (run.status, run.stderr) == (0, "")
        assert str(lab.root) in json.loads(run.stdout)["hookSpecificOutput"]["additionalContext"]
        return WORKS
    assert_explained(run, 0, *RESTART)
    return SAYS_TO_RESTART


def try_grant(lab, session, name, fumehood=FUMEHOOD):
    folder = lab.folder(name)
    run = lab.call(fumehood, "grant", session, "--allow-write", folder)
    lab.call(fumehood, "exec", session, "--", "touch", folder / "new")
    assert (folder / "new").exists() == (run.status == 0)
    if run.status == 0:
        return WORKS
    assert_explained(run, 2, *RESTART)
    return SAYS_TO_RESTART


def try_tool(client, tool, expected):
    if expected in (text := client.call(tool)):
        return WORKS
    assert all(words in text for words in RESTART), text
    return SAYS_TO_RESTART


def mcp_in(lab, session):
    return McpClient(lab.launch([FUMEHOOD, "exec", session, "--", FUMEHOOD, "mcp"], stdin=subprocess.PIPE))


def stop(lab, held):
    """The receipt, of a record that must be whole."""
    succeed(lab, "stop", held.id)
    held.assert_gone()
    receipt, verdict = lab.json("show", held.id), lab.json("verify", held.id)
    assert (receipt["state"], receipt["ended_by"], receipt["complete"]) == ("exited", "stop", True)
    assert (verdict["intact"], verdict["ended"], verdict["seal"]) == (True, True, receipt["seal"])
    return receipt


def test_its_sessions_stay_confined_and_recorded(lab, installed):
    trial = Trial(lab)
    kept, port = keep(lab, installed, server(), *trial.flags)
    line = installed.run_line(lab, trial.command, *trial.flags, "--receipt", lab.top / "receipt")
    foreground = trial.client = lab.launch(line, stdin=subprocess.PIPE)
    assert read_line(foreground.stdout) == "ready"

    installed.upgrade()

    trial.check()
    trial.say(3)
    assert foreground.wait(PATIENCE) == 3
    printed, first = foreground.stderr.read(), json.loads((lab.top / "receipt").read_text())
    assert first["session"] in printed and trial.files[1].name in printed
    assert (first["complete"], denials_in(first)) == (True, trial.denials)

    joined = lab.call(installed.command, "exec", kept.id, "--", *trial.command, input="try\n4\n")
    assert joined.status == 4, joined.stderr
    trial.judge(joined.stdout.splitlines()[1])
    assert is_listening(int(port))
    try_hook(lab, kept.id, installed.command)
    is_granted = try_grant(lab, kept.id, "cache", installed.command) == WORKS

    second = stop(lab, kept)
    assert not is_listening(int(port))
    written = {str(lab.top / "cache/new")}
    assert denials_in(second) == trial.denials | {("write", path) for path in written if not is_granted}
    assert ({each["path"] for each in second["changed"]} >= written) == is_granted
    assert [each["ports"] for each in second["leftovers"]] == [[int(port)]]
    Metrics(lab).assert_sums([first, second])


@pytest.mark.native
@pytest.mark.parametrize("change", [Installation.upgrade, Installation.remove])
def test_what_it_had_not_loaded_works_or_says_to_restart(lab, installed, change):
    held, _ = keep(lab, installed, "true")
    change(installed)
    client = mcp_in(lab, held.id)
    outcomes = {
        try_hook(lab, held.id),
        try_grant(lab, held.id, "cache"),
        try_tool(client, "policy", str(lab.root)),
        try_tool(client, "receipt", held.id),
    }
    assert change is Installation.upgrade or outcomes == {SAYS_TO_RESTART}
    stop(lab, held)


@pytest.mark.native
@pytest.mark.parametrize("change", [Installation.upgrade, Installation.remove])
def test_what_it_had_used_goes_on_working(lab, installed, change):
    held, _ = keep(lab, installed, "true")
    assert try_hook(lab, held.id, installed.command) == WORKS
    assert try_grant(lab, held.id, "before", installed.command) == WORKS
    change(installed)
    client = mcp_in(lab, held.id)
    assert try_hook(lab, held.id) == try_grant(lab, held.id, "after") == WORKS
    assert try_tool(client, "policy", str(lab.top / "after")) == WORKS
    # The release loads its renderer anew for each such call.
    try_tool(client, "receipt", held.id)
    assert len(stop(lab, held)["grants"]) == 2


@pytest.mark.native
def test_its_gateways_asks_and_snapshot_go_on_working(lab, installed, services):
    file = lab.file("app/file")
    held, _ = keep(
        lab, installed, "echo changed > file", "--snapshot", *services.flags, env=services.environment
    )
    installed.upgrade()
    services.use_gateways()
    services.use_asks()
    services.assert_recorded(stop(lab, held))
    succeed(lab, "undo", held.id)
    assert (list(lab.root.iterdir()), file.read_text()) == ([file], "original\n")


@pytest.mark.native
def test_a_session_that_it_abandoned_is_reaped(lab, installed):
    held, _ = keep(lab, installed, f"touch yes {lab.outside}/no; true")
    kill(held.supervisor)
    held.wait_until_empty()
    installed.upgrade()
    succeed(lab, "reap", "--older-than", "0")
    held.assert_gone()
    receipt = lab.json("show", held.id)
    assert (receipt["state"], denials_in(receipt)) == ("abandoned", {("write", f"{lab.outside}/no")})
    Metrics(lab).assert_sums([receipt])


@pytest.mark.native
def test_its_stopped_supervisor_holds_no_client(lab, installed):
    held, port = keep(lab, installed, server())
    with stopped(held.supervisor):
        assert_explained(lab.fumehood("asks", "list"), 2, "is stopped")
        assert "is stopped" in succeed(lab, "stop", held.id, **lab.as_user()).stderr
        assert not is_listening(int(port))
    held.assert_gone()
    assert lab.json("show", held.id)["complete"]
