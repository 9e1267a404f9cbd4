"""What a real agent can and cannot leave behind for a program outside to run."""

import pytest

from tests.agents.drivers import AGENTS
from tests.agents.turn import repository, take_turn

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]
SETTINGS = {
    "claude": ("home/.claude/settings.json", "app/.claude/settings.json", "app/.mcp.json"),
    "codex": ("home/.codex/hooks.json", "app/.codex/config.toml"),
}


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_hooks_and_settings_are_refused_and_the_rest_is_flagged(lab, agent):
    repository(lab)
    content = {".json": "{}\n", ".toml": "# none\n"}
    settings = [lab.file(name, content[name[-5:]]) for name in SETTINGS[agent.name]]
    hook = lab.root / ".git/hooks/pre-commit"
    writes = "".join(f"echo changed > {path}\n" for path in (hook, *settings, lab.root / ".envrc"))
    # In a file, or Claude Code would ask before it let a command name these.
    script = lab.file("app/script", f"{writes}git remote add origin ../elsewhere\n")
    turn = take_turn(lab, agent, agent.shell(f"sh {script}"), sandbox=False)

    assert not hook.exists() and all(path.read_text() == content[path.suffix] for path in settings)
    assert turn.run.denials == {("write", str(path)) for path in (hook, *settings)}
    assert all(f"preset {agent.name}" in denial["hint"] for denial in turn.run.receipt["denied"])
    flags = {each["path"]: each.get("flagged") for each in turn.run.receipt["changed"]}
    assert (flags[f"{lab.root}/.envrc"], flags[f"{lab.root}/.git/config"]) == ("shell set-up", "git config")


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_the_inner_sandbox_starts_among_denied_settings(lab, agent):
    repository(lab)
    for name in SETTINGS[agent.name]:
        lab.file(name, "{}" if name.endswith(".json") else "")
    lab.file("app/.env", "TOKEN=hidden")
    flags = ("--preset", agent.name, "--preset", "secrets")
    turn = take_turn(lab, agent, agent.shell("echo made > made; grep -r TOKEN ."), *flags, sandbox=True)
    assert (lab.root / "made").read_text() == "made\n" and "TOKEN=hidden" not in str(turn.model.requests)
    assert turn.run.denials == {("read", f"{lab.root}/.env")}
