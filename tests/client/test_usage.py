"""A wrong call gets its cause and its fix, and runs nothing. None of this needs privilege."""

import subprocess

import pytest

from tests.host.refusal import assert_refused
from tests.lab import Run
from tests.machine import FUMEHOOD

pytestmark = pytest.mark.native


@pytest.fixture
def fumehood(tmp_path):
    def call(*arguments):
        environment = {"PATH": "/usr/bin:/bin", "FUMEHOOD_STATE_DIR": str(tmp_path / "state")}
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        done = subprocess.run([FUMEHOOD, *arguments], **options)
        assert not (tmp_path / "ran").exists()
        return Run(done.returncode, done.stdout, done.stderr)

    return call


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--frobnicate"], "--frobnicate"),
        (["--roo", "."], "--roo"),
        (["--root"], "--root"),
        (["--backend", "docker"], "namespace"),
        (["--timeout", "soon"], "5m"),
        (["--timeout", "0"], "more than zero"),
        (["--fail-on", "denied,typo"], "typo"),
        (["--name", "last"], "latest"),
        (["--name", "a\nb"], "letters"),
        (["--profile", "\udcff"], "letters"),
        (["--label", "bare"], "KEY=VALUE"),
        (["--reuse"], "--keep"),
        (["--user", ""], "empty"),
        (["--receipt", ""], "empty"),
        (["--state-dir", ""], "empty"),
    ],
)
def test_bad_flags(fumehood, flags, cause):
    assert_refused(fumehood("run", *flags, "--", "touch", "ran"), cause, "--help")


@pytest.mark.privileged
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--user", "no-such-user"], "no user"),
        (["--user", "99999999999"], "no user"),
        (["--root", "/etc/passwd"], "not a folder"),
        (["--root", ""], "empty"),
        (["--state-dir", "/etc/passwd/state"], "state folder"),
    ],
)
def test_bad_values(fumehood, flags, cause):
    assert_refused(fumehood("run", *flags, "--", "touch", "ran"), cause)


def test_a_command_without_the_dashes(fumehood):
    assert_refused(fumehood("run", "touch", "ran"), "`--`", "fumehood run -- touch ran")
    mended = "fumehood run --quiet --root . -- ls --help 'a b'"
    assert_refused(fumehood("run", "--quiet", "--root", ".", "ls", "--help", "a b"), "`--`", mended)
    assert_refused(fumehood("exec", "last", "ls", "-l"), "`--`", "fumehood exec last -- ls -l")
    assert_refused(fumehood("run", "git", "log", "--", "file"), "`--`", "fumehood run -- git log -- file")
    for arguments in (["run"], ["run", "--"]):
        assert_refused(fumehood(*arguments), "no command", "-- make test")


def test_help_and_unknown_commands(fumehood):
    assert_refused(fumehood("frobnicate"), "no command 'frobnicate'", "doctor", status=2)
    assert_refused(fumehood("doctor", "--frobnicate"), "--frobnicate", "--help", status=2)
    for arguments, word in ((["--help"], "doctor"), (["run", "--help"], "--deny-exec"), (["-V"], "fumehood")):
        run = fumehood(*arguments)
        assert (run.status, run.stderr, word in run.stdout) == (0, "", True)
