"""Spells the rules of a recorded session again, as a policy file would."""

from collections.abc import Mapping, Sequence

from fumehood.base.paths import is_within, rebase
from fumehood.policy import globs, kinds
from fumehood.policy.model import Policy, RuleSource
from fumehood.policy.sources.host_files import is_host_file


def from_home(path: str, home: str) -> str:
    return rebase(path, home, "~") if home != "/" and is_within(path, home) else path


def own_rules(policy: Policy, presets: Sequence[RuleSource]) -> RuleSource:
    """Leaves to the host's policy, and to `presets`, the rules that they will bring again."""
    returning = {preset.source for preset in presets}
    returning.update(each for each in policy.sources.values() if is_host_file(each))
    nested = {name for preset in presets for name in preset.presets}

    def own(field: str) -> object:
        kind, value = policy.rows[field].kind, getattr(policy, field)
        brought = [getattr(preset, field) for preset in presets]
        if isinstance(kind, kinds.Entries) and kind.is_resolved:
            entries = [each for each in value if policy.source_of(field, each) not in returning]
            if kind is kinds.GLOBS:
                entries = _for_all_roots(entries, [*map(globs.escape, policy.roots)])
            return tuple(from_home(each, policy.home) for each in entries)
        if isinstance(kind, kinds.Entries | kinds.Pairs):
            names = [name for name in value if not any(name in each for each in brought)]
            return {name: value[name] for name in names} if isinstance(value, Mapping) else tuple(names)
        if isinstance(kind, kinds.Switch) and value in brought:
            return kind.default
        return from_home(value, policy.home) if isinstance(value, str) else value

    names = tuple(each.preset for each in presets if each.preset and each.preset not in nested)
    return RuleSource(presets=names)._replace(**{field: own(field) for field in policy.rows})


def _for_all_roots(paths: list[str], roots: Sequence[str]) -> list[str]:
    """Writes `:roots/…` for what is denied alike in each root."""
    denied = set(paths)

    def spelling(path: str) -> str:
        for root in roots:
            if is_within(path, root) and all(rebase(path, root, other) in denied for other in roots):
                return rebase(path, root, ":roots")
        return path

    return list(dict.fromkeys(map(spelling, paths)))
