"""Sets an agent up from the very text of docs/guides/agent-feedback.md."""

import re
from pathlib import Path

from tests.agents.drivers import PROGRAMS
from tests.agents.offline import offline
from tests.lab import SYSTEM_PATH
from tests.machine import FUMEHOOD

PATH = {"PATH": f"{PROGRAMS}:{Path(FUMEHOOD).parent}:{SYSTEM_PATH}"}
_PAGE = Path(__file__).parents[2] / "docs/guides/agent-feedback.md"


def block(heading, language):
    section = _PAGE.read_text().partition(f"\n## {heading}\n")[2]
    return re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]


def set_up_claude(lab):
    lab.file("home/.claude/settings.json", block("Claude Code", "json"))
    with offline():
        added = lab.call("sh", "-c", block("Claude Code", "sh"), env=PATH, **lab.as_user())
    assert added.status == 0, added.stderr


def set_up_codex(lab):
    lab.file("home/.codex/config.toml", block("Codex", "toml"))
