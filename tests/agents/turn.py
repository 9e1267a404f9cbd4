"""One turn of a real agent in a session, and what it did to the disk."""

import os
from pathlib import Path
from types import SimpleNamespace

from tests.agents.mock_model import MockModel
from tests.agents.offline import offline
from tests.machine import PATIENCE


def repository(lab):
    assert lab.call("git", "init", "-q", **lab.as_user()).status == 0


def files_of(lab):
    """The content of each file and link in the root and the home folder."""
    return {
        str(path): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for top in (lab.root, lab.home)
        for path in top.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def differences(before, after):
    both = before.keys() & after.keys()
    return {
        **dict.fromkeys(after.keys() - both, "created"),
        **dict.fromkeys(before.keys() - both, "deleted"),
        **{path: "modified" for path in both if before[path] != after[path]},
    }


def made_beforehand(lab, agent, environment):
    """The files that the preset gives a fresh home, as seen in another one."""
    other = lab.folder("other-home")
    assert lab.run("true", "--preset", agent.name, env=environment | {"HOME": str(other)}).status == 0
    files = filter(Path.is_file, other.rglob("*"))
    return {str(lab.home / path.relative_to(other)): path.read_bytes() for path in files}


def take_turn(lab, agent, script, *flags, sandbox, env=None):
    before = files_of(lab)
    with offline(), MockModel(*script) as model:
        environment = agent.environment(model) | (env or {})
        run = lab.run(agent.one_turn(model, sandbox), *flags, env=environment, timeout=3 * PATIENCE)
    assert len(model.results) == len(script), run.stdout + run.stderr
    on_disk = differences(made_beforehand(lab, agent, environment) | before, files_of(lab))
    return SimpleNamespace(lab=lab, run=run, model=model, on_disk=on_disk)
