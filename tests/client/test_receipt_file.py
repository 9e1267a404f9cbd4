"""--receipt holds Fumehood's words, whatever the agent left at that path."""

import json
import os

import pytest

from tests.host.refusal import assert_refused
from tests.lab import PYTHON
from tests.machine import FUMEHOOD

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]
FORGE = "echo '{\"forged\": 1}' >out/receipt.json"


def run_with(lab, path, script):
    return lab.call(*lab.run_line(script, "--quiet", "--receipt", path))


@pytest.mark.parametrize(
    "script",
    [
        FORGE,
        "ln -s ../../app-old/receipt.json out/receipt.json",
        "mkfifo out/receipt.json",
        "mkdir -p out/receipt.json/inner",
        f"{FORGE}; chmod 555 out",
        f"mv out moved; mkdir out; {FORGE}",
        "rmdir out; ln -s ../app-old out",
        "rmdir out",
    ],
    ids=["forged", "link", "fifo", "folder", "locked", "moved-folder", "linked-folder", "removed-folder"],
)
def test_what_the_agent_leaves_neither_redirects_nor_survives(lab, script):
    victim = lab.file("app-old/receipt.json")
    path = lab.folder("app/out") / "receipt.json"
    run = run_with(lab, "out/receipt.json", script)
    assert (run.status, run.stderr) == (0, "")
    assert path.resolve() == path
    assert json.loads(path.read_text())["command"] == ["sh", "-c", script]
    assert (victim.read_text(), os.listdir(lab.outside)) == ("original\n", [victim.name])


def test_what_an_earlier_session_left(lab):
    script = (
        "ln -s /dev/null to-device; ln -s ../app-old/victim to-file; ln -s ../app-old to-folder; mkfifo fifo"
    )
    victim = lab.file("app-old/victim")
    assert lab.run(script).status == 0
    for name in ("to-device", "to-file"):
        assert run_with(lab, name, "true").status == 0
        assert json.loads((lab.root / name).read_text())["exit_code"] == 0
    assert_refused(run_with(lab, "to-folder/victim", "touch ran"), "another user's link", "--receipt")
    assert_refused(run_with(lab, "fifo", "touch ran"), "nothing reads", "--receipt")
    assert victim.read_text() == "original\n"
    assert not (lab.root / "ran").exists()


def test_to_a_stream(lab):
    run = run_with(lab, "/dev/stdout", "echo first")
    first, receipt = run.stdout.splitlines()
    assert (first, json.loads(receipt)["exit_code"]) == ("first", 0)


def test_a_dash_is_stdout_and_the_receipt_its_last_line(lab):
    # The command closes its stdout within a line, and the session outlives the client.
    script = "printf unfinished; exec >&- 2>&-; sleep 600 & exit 3"
    run = lab.call(*lab.run_line(script, "--quiet", "--keep", "--receipt", "-"))
    output, receipt = run.stdout.splitlines()
    assert (run.status, output, json.loads(receipt)["command"][-1]) == (3, "unfinished", script)
    assert os.listdir(lab.root) == []
    assert run_with(lab, "./-", "true").stdout == ""
    assert json.loads((lab.root / "-").read_text())["exit_code"] == 0
    closed = lab.call("sh", "-c", '"$@" >&-', "sh", *lab.run_line("touch ran", "--receipt", "-"))
    assert_refused(closed, "the standard output", "--receipt")
    assert not (lab.root / "ran").exists()


def test_a_large_one_through_sudo_into_a_pipe_that_was_left_non_blocking(lab, accounts):
    source = "import os; os.set_blocking(1, False); [open(f'{n:0200}', 'w').close() for n in range(1500)]"
    line = (FUMEHOOD, "run", "--backend", lab.backend, "--receipt", "-", "--", *PYTHON, "-c", source)
    # It reads a byte at a time, so the pipe fills.
    run = accounts.call("bash", "-o", "pipefail", "-c", '"$@" | dd bs=1 status=none', "bash", *line)
    assert (run.status, len(json.loads(run.stdout)["changed"])) == (0, 1500)


@pytest.mark.parametrize("path", ["missing/receipt.json", ".", "/dev/fd/9", "/etc/passwd/x"])
def test_a_place_that_cannot_take_it_is_refused_beforehand(lab, path):
    assert_refused(run_with(lab, path, "touch ran"), path, "--receipt")
    assert not (lab.root / "ran").exists()
