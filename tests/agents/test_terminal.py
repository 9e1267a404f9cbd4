"""The agents as people use them: on a terminal, where they start helpers and save answers."""

import json
import re
import shlex
import time
from contextlib import closing

import pytest

from tests.agents.drivers import DUMMY_KEY, Claude, Codex
from tests.agents.mock_model import LAST_WORDS, PROMPT, MockModel
from tests.agents.offline import offline
from tests.agents.turn import repository
from tests.client.screen import Screen
from tests.machine import PATIENCE

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]


class AgentScreen(Screen):
    def wait(self, pattern, pressing=None):
        """For what the screen shows now, since the transcript has words cut up by the agent's redrawing.

        A dialogue drops the keys that come too soon, so `pressing` is repeated.
        """
        deadline = time.monotonic() + PATIENCE
        while not re.search(pattern, shown := self._tmux("capture-pane", "-p")):
            assert time.monotonic() < deadline, f"no {pattern!r} in:\n{shown}"
            if pressing:
                self.press(pressing)
            time.sleep(0.1)

    def enter(self, line):
        """Enter counts as part of a paste if it follows the text too closely."""
        self._tmux("set-buffer", line, ";", "paste-buffer", "-p")
        self.wait(rf"(?m)^\S\s{line}\s*$")
        self.press("Enter")


def converse(lab, agent, model, command, ready, farewell):
    receipt = lab.top / "receipt.json"
    with closing(AgentScreen(lab, agent.environment(model) | {"TERM": "xterm-256color"})) as screen:
        screen.type(shlex.join(lab.run_line(command, "--receipt", receipt)))
        ready(screen)
        screen.enter(PROMPT)
        screen.wait(LAST_WORDS)
        screen.enter(farewell)
        assert screen.status() == 0
    assert (lab.root / "made").read_text() == "made\n"
    return json.loads(receipt.read_text())


def test_claude_knows_a_user_who_has_run_it_outside(lab):
    repository(lab)
    answers = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [DUMMY_KEY[-20:]]},
        "projects": {str(lab.root): {"hasTrustDialogAccepted": True}},
    }
    original, agent = lab.file("home/.claude.json", json.dumps(answers)), Claude()
    with offline(), MockModel(*agent.shell("echo made > made")) as model:
        command = agent.interactive(model, sandbox=True)
        receipt = converse(lab, agent, model, command, lambda screen: screen.wait("for shortcuts"), "/exit")
    assert receipt["denied"] == [] and json.loads(original.read_text()) == answers


def test_codex_saves_its_trust_and_starts_its_daemon(lab):
    def trust(screen):
        screen.wait("Trust and continue")
        screen.wait(f"default · {lab.root}", pressing="Enter")

    repository(lab)
    agent = Codex()
    with offline(), MockModel(*agent.shell("echo made > made")) as model:
        # With settings on its command line, it would do without the daemon.
        settings = lab.file("home/.codex/config.toml", "\n".join(agent.settings(model, sandbox=True)))
        receipt = converse(lab, agent, model, ["codex"], trust, "/quit")
    flags = {each["path"]: each["flagged"] for each in receipt["changed"] if "flagged" in each}
    assert receipt["denied"] == [] and "trusted" in settings.read_text()
    assert flags[str(settings)] == "agent settings" and "agent program" in flags.values()
