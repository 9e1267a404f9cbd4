"""The presets that come with Fumehood. A test validates them, which spares each start the cost."""

import os

from fumehood.base.errors import FumehoodError
from fumehood.base.text import closest
from fumehood.policy.model import COMMAND_LINE, RuleSource
from fumehood.policy.sources.document import to_rule_source

PRESET_FOLDER = os.path.join(os.path.dirname(__file__), "presets")


def preset_names() -> list[str]:
    return sorted(name.removesuffix(".toml") for name in os.listdir(PRESET_FOLDER) if name.endswith(".toml"))


def load_preset(name: str, named_by: str = COMMAND_LINE) -> RuleSource:
    import tomllib

    if name not in (names := preset_names()):
        where = "" if named_by == COMMAND_LINE else f"{named_by}: "
        guess = f"Did you mean '{meant}'? " if (meant := closest(name, names)) else ""
        if "/" in name or name.endswith(".toml"):
            guess = "A file of your own goes after --policy. "
        raise FumehoodError(
            f"{where}there is no preset '{name[:80]}'", f"{guess}The presets are {', '.join(names)}."
        )
    with open(os.path.join(PRESET_FOLDER, f"{name}.toml"), "rb") as file:
        return to_rule_source(tomllib.load(file), RuleSource(source=f"preset {name}"))
