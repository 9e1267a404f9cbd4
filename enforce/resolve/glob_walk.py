"""Finds what a policy's globs match now. Call it with the file rights of the session's owner."""

import os
from collections import deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fumehood.base.paths import ancestors, is_within
from fumehood.policy.globs import Progress
from fumehood.policy.rules import Rule, Rules

MAX_NAMES = 100_000
MAX_MATCHES = 2_000


class Matches(NamedTuple):
    paths: dict[str, Rule]  # each with its rule for writes
    unsearched: tuple[str, ...] = ()  # the folders that a limit cut off

    def has_searched(self, path: str) -> bool:
        return set(self.unsearched).isdisjoint(ancestors(path))

    def by_name(self) -> dict[str, str]:
        """Each path with its rule's name, for another process."""
        return {path: rule.name for path, rule in self.paths.items()}

    @classmethod
    def from_names(cls, names: Mapping[str, str], unsearched: Iterable[str], rules: Rules) -> "Matches":
        """Undoes `by_name`. Raises KeyError for a name that is no glob's."""
        globs = {rule.name: rule for rule in rules.all if rule.glob and rule.action == "write"}
        return cls({path: globs[name] for path, name in names.items()}, tuple(unsearched))


def find_matches(rules: Rules) -> Matches:
    """Breadth first, so that a limit costs the deepest folders."""
    folders = {rule.path for rule in rules.all if rule.glob}
    pending: deque[tuple[str, list[Progress]]] = deque(
        (folder, [patterns.along(folder) for patterns in rules.globs])
        for folder in sorted(folders)
        if folders.isdisjoint(ancestors(folder))
    )
    found: dict[str, Rule] = {}
    names = 0
    while pending:
        folder, progress = pending[0]
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if (names := names + 1) > MAX_NAMES or len(found) >= MAX_MATCHES:
                        return Matches(found, tuple(folder for folder, _ in pending))
                    beneath = [each.step(entry.name) if each.nodes else each for each in progress]
                    for patterns, before, now in zip(rules.globs, progress, beneath, strict=True):
                        if before.matched is None and now.matched is not None:
                            found.setdefault(entry.path, patterns.values[now.matched]["write"])
                    if _is_worth_entering(entry, beneath, rules):
                        pending.append((entry.path, beneath))
        except OSError:
            pass
        pending.popleft()
    return Matches(found)


def _is_worth_entering(entry: os.DirEntry[str], progress: list[Progress], rules: Rules) -> bool:
    return (
        entry.is_dir(follow_symlinks=False)
        and progress[0].matched is None
        and any(each.nodes for each in progress)
        and not any(is_within(entry.path, folder) for folder in rules.policy.kernel_folders)
    )
