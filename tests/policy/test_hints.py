"""Real tools are refused; each hint is followed to the letter; the tool then succeeds."""

import json
import re
import shlex
import tomllib

import pytest

from tests.lab import PYTHON
from tests.machine import FUMEHOOD
from tests.policy.hint_following import OUTSIDE, as_user, follow, hints_of, run_each

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]

_PYTHON = shlex.join(PYTHON)
_REPOSITORY = "git init -q; git -c user.name=a -c user.email=a@b commit -qm first --allow-empty"
_SAVE = "import os, sys, tempfile; os.replace(tempfile.mkstemp(dir=sys.argv[1])[1], sys.argv[1] + '/file')"
# Each with the one path, from the lab's top, that its hint must name.
_GRANTED = {
    "append": ("echo x >> ../append/file", "append/file"),
    "append in the home": ("echo x >> ~/file", "home/file"),
    "chmod": ("chmod 600 ../chmod/file", "chmod/file"),
    "new file": ("echo x > ../new/other", "new"),
    "new file in the home": ("echo x > ~/notes.txt", "home/notes.txt"),
    "an awkward name": ("cp seed ~/'my notes; $x'", "home/my notes; $x"),
    "sed": ("sed -i s/o/0/ ../sed/file", "sed"),
    "perl": ("perl -i -pe s/o/0/ ../perl/file; grep 0 ../perl/file", "perl"),
    "atomic save": (f"{_PYTHON} -c {shlex.quote(_SAVE)} ../save", "save"),
    "lock file": ("git config -f ../lock/config a.b c", "lock"),
    "rm": ("rm ../rm/file", "rm"),
    "rm -r": ("rm -r ../trees/old", "trees"),
    "mv": ("cp seed moved; mv moved ../mv/file", "mv"),
    "ln": ("ln -s file ../ln/link", "ln"),
    "tar": ("tar c seed | tar x -C ../tar", "tar"),
    "sqlite": ("sqlite3 ../sqlite/app.db 'create table b(c)'", "sqlite"),
    "mkdir": ("mkdir ../mkdir/one", "mkdir"),
    "a missing tree": ("mkdir -p ../tree/a/b/c; echo > ../tree/a/file", "tree/a"),
    "a tree in a fresh home": ("mkdir -p ~/.local/state/tool/logs", "home/.local/state/tool"),
    "a tool's folder": (f"{_PYTHON} -c 'import os; os.makedirs(\"../home/.tool/a\")'", "home/.tool"),
    "clone": ("git clone -q . ../clone/of/app", "clone/of/app"),
    "venv": ("/usr/bin/python3 -m venv --without-pip ../venv/env", "venv/env"),
}
_ONLY_OUTSIDE = {
    "git config": "git config --global a.b c",
    "sed": "sed -i s/o/0/ ~/file",
    "perl": "perl -i -pe s/r/R/ ~/file; grep R ~/file",
    "atomic save": f"{_PYTHON} -c {shlex.quote(_SAVE)} ~",
    "mktemp": "mktemp ~/draft.XXXXXX",
    "lock file": "flock ~/.config/tool.lock true",
    "rm": "rm ~/old",
    "ln": "ln -s file ~/link",
    "mkdir": "mkdir ~/folder",
    "chmod": "chmod 750 ~",
}


def test_a_tool_succeeds_once_its_hint_is_followed(lab):
    folders = {path.partition("/")[0] for _, path in _GRANTED.values()}
    for folder in folders:
        lab.file(f"{folder}/file")
    lab.file("app/seed")
    lab.file("trees/old/deep/file")
    as_user(lab, f"{_REPOSITORY}; sqlite3 ../sqlite/app.db 'create table a(b)'")
    scripts = {name: script for name, (script, _) in _GRANTED.items()}
    scripts["a fixed name in /tmp"] = f"echo x > /tmp/{lab.top.name}.log"

    run, succeeded = run_each(lab, scripts)
    assert succeeded == set()
    flags = [flag for hint in hints_of(run) for flag in follow(lab, hint)]
    wanted = {str(lab.top / path) for _, path in _GRANTED.values()}
    assert set(flags) == {"--allow-write", "--private-tmp", *wanted}
    run, succeeded = run_each(lab, scripts, *flags)
    assert succeeded == set(scripts), run.stderr


def test_where_only_too_wide_a_grant_would_work_the_hint_says_to_go_outside(lab):
    for name in ("file", "old", ".gitconfig", ".config/other"):
        lab.file(f"home/{name}", "# original\n")
    # To allow the file alone is the obvious thing to try, and does not help.
    alone = ("--allow-write", lab.home / "file", "--allow-write", lab.home / ".gitconfig")
    run, succeeded = run_each(lab, _ONLY_OUTSIDE | {"mv": "mv ~/file ~/moved"}, *alone)
    assert succeeded == set() and len(run.denials) >= len(_ONLY_OUTSIDE)
    assert [hint for hint in hints_of(run) if OUTSIDE not in hint or "--allow" in hint] == []
    learnt = tomllib.loads(lab.fumehood("policy", "learn", "last").stdout)
    assert learnt["files"]["allow_write"] == ["~/file", "~/.gitconfig"]
    as_user(lab, "\n".join(_ONLY_OUTSIDE.values()))
    audited = lab.run("sed -i s/0/o/ ~/file; git config --global a.b d", "--audit")
    assert audited.denials and all(OUTSIDE in hint for hint in hints_of(audited))


def test_a_worktree_gets_its_own_folder_and_the_branch_that_the_first_try_left(lab):
    as_user(lab, _REPOSITORY)
    lab.give(lab.top)
    scripts = {"f": "git worktree add -b f ../x", "g": "cd /; git -C $OLDPWD worktree add ../trees/y -bg"}
    run, succeeded = run_each(lab, scripts)
    assert succeeded == set()
    flags = [flag for hint in hints_of(run) for flag in follow(lab, hint)]
    assert flags == ["--allow-write", f"{lab.top}/x", "--allow-write", f"{lab.top}/trees/y"]
    retries = [re.search("`(.*)`", hint)[1] for hint in hints_of(run)]
    assert lab.run(" && ".join(retries), *flags).status == 0
    assert as_user(lab, "for at in x trees/y; do git -C ../$at branch --show-current; done") == "f\ng\n"


def test_a_hint_does_not_give_away_more_than_it_seems_to(lab):
    lab.root = lab.folder("home/src/app")
    lab.file("home/dotfiles/zshrc")
    (lab.home / ".zshrc").symlink_to("dotfiles/zshrc")
    as_user(lab, f"{_REPOSITORY}; git worktree add -q ../tree")
    run = lab.run("echo >> ~/.zshrc; sed -i 1d ~/dotfiles/zshrc; echo > ../out; git worktree remove ../tree")
    linked, its_folder, beside_the_root, worktree, *_ = hints_of(run)
    assert linked.endswith("zshrc (take care: it runs, or is obeyed, outside the session)")
    assert f"dotfiles (take care: {lab.home}/dotfiles/zshrc lies there" in its_folder
    assert beside_the_root == f"create the file first, then allow it with --allow-write {lab.home}/src/out"
    assert worktree.endswith(f"remove {lab.home}/src/tree outside the session")


def test_a_socket_that_leads_out_of_the_session_is_called_that(lab):
    connect = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"
    # Each is known by its path, or else by its client.
    client = lab.file("app/bin/docker", f"#!{PYTHON[0]} -IS\n{connect}\n", 0o755)
    names = {"tmux-1000/default": 0, "screen/S-a/1.pts": 0, "bus": 0, "a/podman.sock": 0, "e": 1, "db": 0}
    scripts, listeners = {}, []
    for name, has_client in names.items():
        lab.folder((path := lab.outside / name).parent)
        listeners.append(lab.listen(path))
        scripts[name] = f"{client if has_client else f'{_PYTHON} -c {shlex.quote(connect)}'} {path}"
    run, succeeded = run_each(lab, scripts)
    assert succeeded == set() and not any(each.arrivals() for each in listeners)
    hints = {each["target"].removeprefix(f"{lab.outside}/"): each["hint"] for each in run.receipt["denied"]}
    assert {name for name in names if "a way out of the session" not in hints[name]} == {"db"}
    assert "acts outside the session" in hints["db"]
    learnt = tomllib.loads(lab.fumehood("policy", "learn", "last").stdout)
    assert learnt["sockets"]["allow"] == [f"{lab.outside}/db"]
    _, succeeded = run_each(lab, scripts, *(flag for hint in hints.values() for flag in follow(lab, hint)))
    assert succeeded == set(names) and all(each.arrivals() for each in listeners)


def test_a_cache_names_its_preset_and_the_one_that_the_flag_would_drop(lab):
    agent = lab.file("app/claude", "#!/bin/sh\necho x > $CACHE/pip/entry\n", 0o755)
    lab.folder("caches/pip")
    env = {"XDG_CACHE_HOME": f"{lab.top}/caches", "CACHE": f"{lab.top}/caches"}
    assert hints_of(lab.run(["sh", agent], env=env)) == ["allow it with --preset dev"]
    (hint,) = hints_of(lab.run([agent], "--preset", "secrets", env=env))
    assert hint == "allow it with --preset claude --preset dev"
    assert lab.run([agent], "--preset", "secrets", *follow(lab, hint), env=env).status == 0


def test_every_reader_gives_the_same_hint(lab):
    for name in ("home/file", "home/.cache/pip/old", "app-old/file", "app-old/module.py"):
        lab.file(name, "")
    script = "sed -i s/a/b/ ~/file; sed -i s/a/b/ ../app-old/file; echo > ~/.cache/pip/x; echo > ~/notes"
    bytecode = f"PYTHONPATH={lab.outside} /usr/bin/python3 -S -c 'import module'"
    call = {"hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_use_id": "1", "tool_input": {}}
    hook = f"echo {shlex.quote(json.dumps(call))} | {FUMEHOOD} hook claude"
    run = lab.run(f"{bytecode}; {hook}; {script}; {bytecode}; {hook}")
    noise, *hints = hints_of(run)
    assert noise.startswith("no need to allow it") and len(hints) == 4

    told = json.loads(run.stdout)["hookSpecificOutput"]["additionalContext"]
    assert all(hint in told for hint in hints) and "refused 4 operations" in told
    assert "1 write to __pycache__" in told and told.count("__pycache__") == 1
    assert "__pycache__" not in lab.fumehood("policy", "learn", "last").stdout
    targets = [each["target"] for each in run.receipt["denied"]][1:]
    checked = [lab.fumehood("policy", "check", "write", each, "--json").stdout for each in targets[1:]]
    assert [json.loads(each)["hint"] for each in checked] == [
        hint.replace("the file first", "it first") for hint in hints[1:]
    ]

    assert lab.run(script, "--allow-write", lab.home, "--allow-write", lab.outside).status == 0
    replayed = lab.fumehood("replay", "last", "--policy", "/dev/null", "--json").stdout
    assert all(hint in replayed for hint in hints), replayed
    assert set(re.findall(r"with --allow-write ([\w/-]+)", replayed)) == {
        str(lab.outside),
        f"{lab.home}/notes",
    }
