"""Where a preset would let a session write, for the hints that name one."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.policy.sources import PRESET_FOLDER
from fumehood.policy.spelling import Anchors, expand


class PresetPlaces(NamedTuple):
    allowed: dict[str, tuple[str, ...]]  # each with the tools that `run` makes it for, if it is not for all
    denied: tuple[str, ...]  # the folders that its denies begin in
    is_implied: bool
    readable: tuple[str, ...] = ()  # under --hide-home, beside those that it may write


def preset_places(name: str, home: str, environment: Mapping[str, str]) -> PresetPlaces:
    """Its own, without those of the presets that it names. Empty if it cannot be read.

    A supervisor calls this at its first need, when the installation may be out of reach or replaced. So it
    imports nothing of ours, as preset_files.py would have it do.
    """
    anchors = Anchors(home, home, environment, roots=())

    def paths(spelling: str) -> Iterator[str]:
        return (os.path.normpath(f"{top}/{rest}") for top, rest in expand(spelling, anchors))

    try:
        import tomllib

        with open(os.path.join(PRESET_FOLDER, f"{name}.toml"), "rb") as file:
            document = tomllib.load(file)
        files, built_in = document.get("files", {}), document.get("built_in", {})
        tools = {each["path"]: tuple(each.get("if_on_path", ())) for each in built_in.get("make", ())}
        denies = (*files.get("deny_write", ()), *files.get("deny_write_existing", ()))
        return PresetPlaces(
            {path: tools.get(each, ()) for each in files.get("allow_write", ()) for path in paths(each)},
            tuple(path for each in denies for path in paths(each.partition("/*")[0])),
            built_in.get("implied", False),
            tuple(path for each in files.get("allow_read", ()) if each[0] != ":" for path in paths(each)),
        )
    except (ImportError, OSError, ValueError, KeyError, FumehoodError):
        return PresetPlaces({}, (), False)
