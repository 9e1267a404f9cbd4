"""Finds what a policy's globs match now. Call it with the file rights of the session's owner.

No limit is shared in such a way that adding a glob could cost another a match. Globs share a walk, and its
limit on names, only if each would enter the same folders by itself. Each counts its own matches. And what
lies beneath a match is counted apart, so that denying a large folder leaves more for the rest.
"""

import os
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fumehood.base.paths import is_within
from fumehood.policy.globs import ANY_DEPTH, GlobSet, Progress, Segment
from fumehood.policy.rules import Rule, Rules

MAX_NAMES = 100_000
MAX_MATCHES = 2_000

_Numbers = frozenset[int]  # of globs


class Matches(NamedTuple):
    paths: dict[str, Rule]  # each with its rule for writes: one that hides, if any does
    unsearched: tuple[str, ...] = ()  # the folders that a limit cut off, for one glob or more
    also_read_only: tuple[tuple[str, Rule], ...] = ()  # the hidden ones that a deny-write matches too

    def by_name(self) -> dict[str, str]:
        """Each path with its rule's name, for another process."""
        return {path: rule.name for path, rule in self.paths.items()}

    @classmethod
    def from_names(cls, names: Mapping[str, str], unsearched: Iterable[str], rules: Rules) -> "Matches":
        """Undoes `by_name`. Raises KeyError for a name that is no glob's."""
        globs = {rule.name: rule for rule in rules.all if rule.glob and rule.action == "write"}
        return cls({path: globs[name] for path, name in names.items()}, tuple(unsearched))


def _route(rule: Rule) -> tuple[str, tuple[Segment, ...]]:
    """All that decides which folders a glob enters."""
    length = rule.glob.index(ANY_DEPTH) + 1 if ANY_DEPTH in rule.glob else len(rule.glob) - 1
    return rule.path, rule.glob[:length]


def _matching(reached: Iterable[list[int]]) -> _Numbers:
    return frozenset().union(*reached)


class _Search:
    def __init__(self, globs: list[Rule], kernel_folders: tuple[str, ...]) -> None:
        self._patterns = GlobSet((rule.path, rule.glob, rule) for rule in globs)
        self._kernel_folders = kernel_folders
        self.found: dict[str, set[int]] = {}
        self.unsearched: dict[str, None] = {}

    def walk(self, top: str, own: _Numbers) -> None:
        """Breadth first, so that a limit costs the deepest folders. It looks for the globs in `own`."""
        progress, above = self._patterns.start, _Numbers()
        for name in filter(None, top.split("/")):
            reached = progress.reached(name)
            progress, above = progress.past(reached), above | _matching(each.ends for each in reached)
        # Each folder comes with the globs that matched above it, which choose the counts that it adds to.
        pending: deque[tuple[str, Progress, _Numbers]] = deque([(top, progress, above)])
        names: Counter[_Numbers] = Counter()
        matches: Counter[tuple[_Numbers, int]] = Counter()
        is_worth_entering: dict[tuple[Progress, _Numbers], bool] = {}
        while pending:
            folder, progress, above = pending.popleft()
            entries = self._listed(folder, MAX_NAMES - names[above])
            names[above] += len(entries)
            for entry in entries:
                matched = above
                if reached := progress.reached(entry.name):
                    matched = above | _matching(each.ends for each in reached)
                    for number in (matched - above) & own:
                        matches[above, number] += 1
                        if matches[above, number] <= MAX_MATCHES:
                            self.found.setdefault(entry.path, set()).add(number)
                        else:
                            self.unsearched[folder] = None
                if self._is_ordinary_folder(entry):
                    beneath = progress.past(reached), matched
                    if beneath not in is_worth_entering:
                        hopeful = {number for number, _ in beneath[0].rests()}
                        is_worth_entering[beneath] = not hopeful.isdisjoint(own - matched)
                    if is_worth_entering[beneath]:
                        pending.append((entry.path, *beneath))

    def _listed(self, folder: str, most: int) -> list[os.DirEntry[str]]:
        found: list[os.DirEntry[str]] = []
        if most <= 0:
            self.unsearched[folder] = None
            return found
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if len(found) == most:
                        self.unsearched[folder] = None
                        break
                    found.append(entry)
        except OSError:
            pass
        return found

    def _is_ordinary_folder(self, entry: os.DirEntry[str]) -> bool:
        try:
            is_folder = entry.is_dir(follow_symlinks=False)
        except OSError:
            return False
        return is_folder and not (
            entry.path.startswith(self._kernel_folders)
            and any(is_within(entry.path, folder) for folder in self._kernel_folders)
        )


def find_matches(rules: Rules) -> Matches:
    # Those that hide come first.
    globs = [each["write"] for patterns in rules.globs for each in patterns.values]
    if not globs:
        return Matches({})
    routes: dict[tuple[str, tuple[Segment, ...]], set[int]] = {}
    for number, rule in enumerate(globs):
        routes.setdefault(_route(rule), set()).add(number)
    search = _Search(globs, rules.policy.kernel_folders)
    for (top, _), numbers in routes.items():
        search.walk(top, frozenset(numbers))
    paths = {path: globs[min(numbers)] for path, numbers in search.found.items()}
    last = ((path, globs[max(numbers)]) for path, numbers in search.found.items() if paths[path].hides)
    return Matches(paths, tuple(search.unsearched), tuple(each for each in last if not each[1].hides))
