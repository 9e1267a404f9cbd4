"""A real agent that is installed in the home folder, and works there, under --hide-home."""

import pytest

from tests.agents.drivers import AGENTS, PROGRAMS
from tests.agents.mock_model import MockModel
from tests.agents.offline import offline
from tests.lab import SYSTEM_PATH
from tests.machine import PATIENCE

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]


def install(lab, agent):
    """Where Claude Code's installer, and npm under nvm, put them. Returns the folder for PATH."""
    if agent.name == "claude":
        folder, source = lab.folder("home/.local/bin"), (PROGRAMS / "claude").resolve()
        copy = program = lab.folder("home/.local/share/claude/versions") / "2.1.0"
    else:
        folder, source = (
            lab.folder("home/.nvm/versions/node/v20/bin"),
            PROGRAMS.parent / "node_modules/@openai",
        )
        copy = lab.folder(folder.parent / "lib/node_modules") / "@openai"
        program = copy / "codex/bin/codex.js"
        assert lab.call("cp", PROGRAMS / "node", folder).status == 0
    assert lab.call("cp", "-r", source, copy).status == 0
    (folder / agent.name).symlink_to(program)
    return folder


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_it_works_and_is_refused_only_the_users_own_files(lab, agent):
    lab.root, diary = lab.folder("home/src/app"), lab.file("home/Documents/diary", "private\n")
    lab.file("home/.gitconfig", "[user]\nname = Someone\nemail = someone@git.test\n")
    lab.file("home/.bashrc", "alias ll='ls -l'\n")
    lab.file("home/.config/other/settings")
    path = f"{install(lab, agent)}:{SYSTEM_PATH}"
    lab.call("git", "init", "-q", **lab.as_user())
    script = agent.shell(f"git var GIT_AUTHOR_IDENT > author; cat {diary} > copy")
    with offline(), MockModel(*script) as model:
        environment = agent.environment(model) | {"PATH": path}
        run = lab.run(agent.one_turn(model, True), "--hide-home", env=environment, timeout=3 * PATIENCE)
    assert len(model.results) == len(script), run.stdout + run.stderr
    assert (lab.root / "author").read_text().startswith("Someone ")
    assert ((lab.root / "copy").read_text(), run.denials) == ("", {("read", str(diary))})
    assert [each["path"] for each in run.receipt["read"] if not each["expected"]] == []
