"""Collects the rules of every source: the host, presets, saved settings, policy files and flags."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from fumehood.policy.model import RuleSource
from fumehood.policy.sources import PRESET_FOLDER
from fumehood.policy.sources.host_files import host_policy_files


class Gathered(NamedTuple):
    rule_sources: list[RuleSource]
    implied_preset: str | None


def host_sources() -> list[RuleSource]:
    """The host's files, and then the presets that they name."""
    if not (paths := host_policy_files()):
        return []
    from fumehood.policy.sources.policy_file import read_host_file

    files = list(map(read_host_file, paths))
    return [*files, *(preset._replace(is_hosts=True) for preset in presets_of(files))]


def gather(
    flags: RuleSource,
    policy_files: Sequence[str],
    command: Sequence[str] = (),
    *,
    of_host: Sequence[RuleSource] = (),
    saved: Sequence[RuleSource] = (),
    descriptors: Mapping[int, int] | None = None,
    rights: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> Gathered:
    """Users' files are opened within `rights()`. `descriptors` maps the caller's numbers to ours.

    An implied preset is added to the `presets` of the flags, which come last. Saved settings do not drop it.
    """
    implied = _implied_by(command[0]) if command and not flags.presets and not policy_files else None
    if implied:
        flags = flags._replace(presets=(implied,))
    files: list[RuleSource] = []
    if policy_files:
        from fumehood.policy.sources.policy_file import read_policy_file

        files = [read_policy_file(path, descriptors, rights) for path in dict.fromkeys(policy_files)]
    files = [*saved, *files]
    known = {each.preset for each in of_host}
    presets = [each for each in presets_of([*files, flags]) if each.preset not in known]
    return Gathered([*of_host, *presets, *files, flags], implied)


def dropped_preset(command: Sequence[str], sources: Sequence[RuleSource]) -> str | None:
    """The one that the command's name implies, unless one of the gathered `sources` is that preset."""
    name = _implied_by(command[0])
    return None if any(each.preset == name for each in sources) else name


def _implied_by(program: str) -> str | None:
    """Only the preset of the program's own name is read, and most programs have none."""
    name = os.path.basename(program)
    if f"{name}.toml" not in os.listdir(PRESET_FOLDER):
        return None
    from fumehood.policy.sources.preset_files import read_preset

    return name if read_preset(name).implied else None


def presets_of(sources: Sequence[RuleSource]) -> list[RuleSource]:
    """Those that `sources` name, and those that they name in turn, each once."""
    loaded: dict[str, RuleSource] = {}
    pending = list(sources)
    for source in pending:
        for name in source.presets:
            if name not in loaded:
                from fumehood.policy.sources.preset_files import load_preset

                loaded[name] = load_preset(name, source.source)
                pending.append(loaded[name])
    if not loaded:
        return []
    from fumehood.policy.sources.preset_files import sparing_sign_ins

    return sparing_sign_ins(list(loaded.values()))
