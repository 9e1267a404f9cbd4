"""Which folder becomes the workspace, and what the user is told of one that cannot be written."""

import json
import os

import pytest

from tests.host.refusal import assert_refused
from tests.machine import FUMEHOOD

pytestmark = pytest.mark.native


def run_in(lab, folder, *flags):
    settings = ("--backend", lab.backend, "--user", lab.user, "--quiet", "--receipt", "/dev/stdout", *flags)
    return lab.fumehood("run", *settings, "--", "sh", "-c", "pwd >&2", cwd=folder)


def roots_from(lab, folder, *flags):
    run = run_in(lab, folder, *flags)
    assert (run.status, run.stderr) == (0, f"{folder}\n")
    return json.loads(run.stdout)["roots"]


@pytest.mark.user("nobody")
def test_the_git_top_level_else_the_current_folder(lab):
    deep = lab.folder("app/src/deep")
    assert roots_from(lab, deep) == [str(deep)]
    assert lab.call("git", "init", "-q", **lab.as_user()).status == 0
    assert roots_from(lab, deep) == [str(lab.root)]


@pytest.mark.user("nobody")
def test_never_the_home_folder_or_above_unasked(lab):
    for folder in ("/", lab.top, lab.home):
        assert_refused(run_in(lab, folder), "too wide", "--root")
    assert roots_from(lab, lab.home, "--root", ".") == [str(lab.home)]
    # Some keep their dotfiles in a repository there.
    lab.folder("home/.git")
    assert roots_from(lab, lab.folder("home/notes")) == [str(lab.home / "notes")]


@pytest.mark.user("nobody")
def test_nor_the_home_of_the_sessions_user(lab, accounts):
    command = ("env", "-C", lab.home, "HOME=/root", FUMEHOOD, "run", "--user", "nobody", "--", "true")
    assert_refused(lab.call(*accounts.enter, *command), "too wide", "--root")


def test_a_root_that_the_user_cannot_write_is_named_at_the_start(lab):
    os.chown(lab.outside, 61001, 61001)
    run = lab.run("echo started >&2", "--root", lab.root, "--root", lab.outside, "--quiet")
    cause, fix, started = run.stderr.splitlines()
    assert cause.startswith(f"fumehood: the root {lab.outside} is not writable by {lab.user}")
    assert ("no capabilities" in cause) == (lab.uid == 0)
    assert (run.status, "--user" in fix, started) == (0, True, "started")
