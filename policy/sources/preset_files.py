"""The presets that come with Fumehood. A test validates them, which spares each start the cost."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.text import closest
from fumehood.policy.model import COMMAND_LINE, PRESET, RuleSource
from fumehood.policy.sources import PRESET_FOLDER

BUILT_IN = "built_in"  # the section for what a preset says besides its rules


class ToMake(NamedTuple):
    """A path that `run` makes if it is missing."""

    path: str  # spelt as the preset's allow_write or deny_write has it, if either does
    content: str | None = None  # None for a folder
    if_on_path: Sequence[str] = ()  # only if one of these programs is; if there are none, always


class StateFile(NamedTuple):
    """A JSON file in the home folder, which the agent is led to keep elsewhere in a session."""

    name: str
    folder_variable: str  # one of the preset's env.defaults; a caller who sets it has made their own choice
    used_by: str  # the agent, as the user knows it


class Preset(NamedTuple):
    """Its rules, and then the keys of that section."""

    rules: RuleSource
    implied: bool = False  # by a command of the preset's name
    make: tuple[ToMake, ...] = ()  # any other path in its allow_write is made as a folder
    make_git_hooks: bool = False  # the hooks folder of each root's repository, so that it can be denied
    state_file: StateFile | None = None
    spared_for: Mapping[str, Sequence[str]] = {}  # by another preset, how its own deny_read entries begin


def preset_names() -> list[str]:
    return sorted(name.removesuffix(".toml") for name in os.listdir(PRESET_FOLDER) if name.endswith(".toml"))


def load_preset(name: str, named_by: str = COMMAND_LINE) -> RuleSource:
    if name not in (names := preset_names()):
        where = "" if named_by == COMMAND_LINE else f"{named_by}: "
        guess = f"Did you mean '{meant}'? " if (meant := closest(name, names)) else ""
        if "/" in name or name.endswith(".toml"):
            guess = "A file of your own goes after --policy. "
        raise FumehoodError(
            f"{where}there is no preset '{name[:80]}'", f"{guess}The presets are {', '.join(names)}."
        )
    return read_preset(name).rules


def sparing_sign_ins(presets: Sequence[RuleSource]) -> list[RuleSource]:
    """An agent whose preset is among these keeps its own sign-in. Only a preset's deny is ever left out."""
    names = [each.preset or "" for each in presets]
    spared = []
    for name, rules in zip(names, presets, strict=True):
        own = tuple(start for agent in names for start in read_preset(name).spared_for.get(agent, ()))
        spared.append(rules._replace(deny_read=tuple(e for e in rules.deny_read if not e.startswith(own))))
    return spared


@cache
def read_preset(name: str) -> Preset:
    """For one of `preset_names`. Read once, as a session's owner may have no right to the installation."""
    with open(os.path.join(PRESET_FOLDER, f"{name}.toml"), "rb") as file:
        document = tomllib.load(file)
    keys = document.pop(BUILT_IN, {})
    keys["make"] = tuple(ToMake(**each) for each in keys.get("make", ()))
    if "state_file" in keys:
        keys["state_file"] = StateFile(**keys["state_file"])
    return Preset(RuleSource(source=PRESET + name).with_document(document), **keys)
