"""What holds for every hint, and that Fumehood reads git's ignore files as git does."""

import os
import random
import shlex
import string
import subprocess

import pytest

from fumehood.enforce.resolve import git
from fumehood.enforce.resolve.git_ignores import exclusions
from fumehood.policy.hints import Disk, Hints
from fumehood.policy.model import Policy
from fumehood.policy.rules import Rules
from fumehood.policy.tool_habits import is_passing

_HOME = "/home/a"
_FOLDERS = ("/", "/home", _HOME, f"{_HOME}/.config", "/tmp", "/srv", f"{_HOME}/src")
_DRAFTS = """.gitconfig.lock .bashrc.swp file~ 4913 .#notes #notes# tmpa1b2c3d4 .claude.json.tmp.412.1767
    .file.Ab3xYz .goutputstream-4K2LQ1 XXq8Zr1a app.db-journal .zsh_history.new .viminfo.tmp""".split()  # noqa: SIM905


class Folders(Disk):
    def has(self, path):
        return path in _FOLDERS


@pytest.mark.parametrize("write", ["file", "folder", "new", "entry"])
def test_no_hint_names_a_draft_or_a_folder_that_holds_everything(write):
    rules = Rules(Policy(roots=("/srv/app",), home=_HOME, temporary_folders=("/tmp",)))
    hints = Hints(rules.policy, Folders(), {})
    for path in (os.path.join(folder, name) for folder in _FOLDERS for name in _DRAFTS):
        hint = hints.of(rules.decide("write", path), path, write)
        granted = shlex.split(hint.partition("--allow-write ")[2])[:1]
        assert granted == ([os.path.dirname(path)] if os.path.dirname(path) in _FOLDERS[-2:] else []), hint


def test_random_names_are_told_from_chosen_ones():
    chosen = ".gitconfig .bash_history notes.txt .python_history .node-gyp .ipython README.md .gradle .config"
    assert not any(map(is_passing, chosen.split()))
    draw = random.Random(1).choices
    names = [f".file.{''.join(draw(string.ascii_letters + string.digits, k=6))}" for _ in range(1000)]
    assert sum(map(is_passing, names)) > 950


def test_the_files_to_pass_over_are_those_that_git_would_add(tmp_path):
    top, choose = str(tmp_path.resolve()), random.Random(1)
    environment = {"PATH": os.environ["PATH"], "HOME": top, "GIT_CONFIG_NOSYSTEM": "1"}

    def run_git(*arguments):
        return subprocess.run(["git", *arguments], cwd=top, env=environment, check=True, capture_output=True)

    names = (".env", "a/.env", "a/b/.env", "a/b/k.pem", "b/.env.local", "b/a/x y", "tracked/.env")
    lists = (".gitignore", "a/.gitignore", ".git/info/exclude", ".config/git/ignore")
    lines = ".env /.env .env* *.pem a a/ /b b/ a/* a/** **/b a/**/.env **/.env [ab] ?env .env/ x\\ y # *"
    run_git("init", "-q")
    for name in (*names, *lists):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    run_git("add", "tracked")
    rules = Rules(Policy(roots=(top,), home=top, deny_read=tuple(f"{top}/{name}" for name in names)))
    for _ in range(150):
        for name in lists:
            drawn = choose.sample(lines.replace("\\ ", "\\\0").split(), choose.randrange(3))
            text = "".join(f"{choose.choice(['', '', '!'])}{line}\n" for line in drawn)
            (tmp_path / name).write_text(text.replace("\0", " "))
        listed = run_git("ls-files", "-z", "--others", "--exclude-standard").stdout.decode().split("\0")
        found = {path for each in exclusions(rules, (), environment) for path in each.paths}
        assert found == {f"{top}/{name}" for name in names if name in listed}


def test_a_chain_of_links_too_long_to_follow_names_no_git_folder(tmp_path):
    for number in range(1500):
        (tmp_path / str(number)).symlink_to(str(number + 1))
    (tmp_path / ".git").write_text("gitdir: 0")
    assert git.outside_folders(str(tmp_path)) == git.tracked(str(tmp_path), [f"{tmp_path}/a"]) == []
