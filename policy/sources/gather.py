"""Collects the rules of every source: the host, presets, policy files and flags."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from fumehood.policy.model import RuleSource
from fumehood.policy.sources import PRESET_FOLDER

HOST_POLICY = "/etc/fumehood/policy.toml"


class Gathered(NamedTuple):
    rule_sources: list[RuleSource]
    implied_preset: str | None


def gather(
    flags: RuleSource,
    policy_files: Sequence[str],
    command: Sequence[str] = (),
    *,
    host: bool = True,
    descriptors: Mapping[int, int] | None = None,
    rights: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> Gathered:
    """Users' files are opened within `rights()`. `descriptors` maps the caller's numbers to ours.

    An implied preset is added to the `presets` of the flags, which come last.
    """
    implied = _implied_by(command[0]) if command and not flags.presets and not policy_files else None
    if implied:
        flags = flags._replace(presets=(implied,))
    of_host: list[RuleSource] = []
    files: list[RuleSource] = []
    has_host_policy = host and _may_exist(HOST_POLICY)
    if has_host_policy or policy_files:
        from fumehood.policy.sources.policy_file import read_host_policy, read_policy_file

        if has_host_policy and (found := read_host_policy(HOST_POLICY)):
            of_host.append(found)
        files = [read_policy_file(path, descriptors, rights) for path in dict.fromkeys(policy_files)]
    return Gathered([*of_host, *_presets([*of_host, *files, flags]), *files, flags], implied)


def _implied_by(program: str) -> str | None:
    """Only the preset of the program's own name is read, and most programs have none."""
    name = os.path.basename(program)
    if f"{name}.toml" not in os.listdir(PRESET_FOLDER):
        return None
    from fumehood.policy.sources.preset_files import read_preset

    return name if read_preset(name).implied else None


def _may_exist(path: str) -> bool:
    return os.path.lexists(os.path.dirname(path))


def _presets(sources: Sequence[RuleSource]) -> list[RuleSource]:
    """Those that `sources` name, and those that they name in turn, each once."""
    loaded: dict[str, RuleSource] = {}
    pending = list(sources)
    for source in pending:
        for name in source.presets:
            if name not in loaded:
                from fumehood.policy.sources.preset_files import load_preset

                loaded[name] = load_preset(name, source.source)
                pending.append(loaded[name])
    return list(loaded.values())
