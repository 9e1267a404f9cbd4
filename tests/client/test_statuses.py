"""What `run` exits with."""

import pytest

from tests.host.refusal import assert_refused

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]
DENIED = "touch ../app-old/x"


@pytest.mark.parametrize(
    ("script", "flags", "status"),
    [
        ("exit 255", (), 255),
        ("kill -KILL $$", (), 137),
        ("kill -SEGV $$", (), 139),
        (f"{DENIED}; true", ("--fail-on", "incomplete,leftovers"), 0),
        (f"{DENIED}; true", ("--fail-on", "incomplete", "--fail-on", "denied"), 123),
        (f"{DENIED}; exit 3", ("--fail-on", "denied"), 3),
        ("sleep 600 &", ("--fail-on", "leftovers", "--quiet"), 123),
    ],
)
def test_the_commands_own_unless_fail_on_applies(lab, script, flags, status):
    run = lab.run(script, *flags)
    assert run.status == status
    assert run.receipt["exit_code"] == (0 if status == 123 else status)
    assert ("--fail-on" in run.stderr) == (status == 123)


def test_a_command_that_cannot_run(lab):
    lab.file("app/plain")
    for command, cause, status in (
        ("no-such-program", "not found", 127),
        ("./missing", "not found", 127),
        ("", "not found", 127),
        ("./plain", "Permission denied", 126),
        ("/usr", "Permission denied", 126),
        ("id", "cannot run", 126),
    ):
        run = lab.run([command], "--quiet", "--deny-exec", "id")
        assert_refused(run, cause, status=status)
        assert run.receipt["exit_code"] == status


def test_it_is_found_as_a_shell_finds_it(lab):
    lab.file("first/tool", "not executable")
    lab.file("second/tool", 'echo "no #! line, and $1"', 0o755)
    run = lab.run(["tool", "\udcff"], env={"PATH": f"{lab.top}/first:{lab.top}/second"})
    assert (run.status, run.stdout) == (0, "no #! line, and \udcff\n")
