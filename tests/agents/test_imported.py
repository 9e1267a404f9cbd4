"""Each real agent takes a turn under its own settings, imported."""

import json

import pytest

from tests.agents.drivers import AGENTS
from tests.agents.turn import repository, take_turn

pytestmark = [pytest.mark.native, pytest.mark.user("nobody"), pytest.mark.long]

COMMANDS = ["env", "bash", "sh", "socat *", "curl:*", "rm -rf /*", "git checkout -- *", "git push --force*"]
PATHS = ["Read(//proc/**)", "Read(**/.env*)", "Read(~/.ssh/**)", "Edit(//dev/**)"]
CLAUDE = {
    "permissions": {"deny": [*(f"Bash({each})" for each in COMMANDS), *PATHS]},
    "sandbox": {"enabled": True, "network": {"allowedDomains": ["a.test"]}},
}
CODEX = """
sandbox_mode = "workspace-write"
sandbox_workspace_write.network_access = true
features.network_proxy = { enabled = true, domains = { "a.test" = "allow" } }
"""


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_a_turn_meets_no_denial(lab, agent):
    repository(lab)
    name, text = ("settings.json", json.dumps(CLAUDE)) if agent.name == "claude" else ("config.toml", CODEX)
    policy = lab.file("imported.toml", lab.fumehood("policy", "import", lab.file(name, text)).stdout)
    flags = ("--policy", policy, "--only-host", "127.0.0.1")  # the mock model's
    turn = take_turn(lab, agent, agent.shell("echo done > made"), *flags, sandbox=True)
    assert (lab.root / "made").read_text() == "done\n"
    assert turn.run.denials == set()
