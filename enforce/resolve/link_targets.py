"""Whoever denies a symlink, or a folder that holds one, means the file that it leads to.

Each denied path is followed by itself, with limits of its own, so that no deny costs another a target.
Call these with the file rights of the session's owner.
"""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from fumehood.base.errors import FumehoodError
from fumehood.base.files import real_path
from fumehood.base.gaps import Gap
from fumehood.base.paths import is_within, lineage, parent
from fumehood.enforce.resolve.glob_walk import Matches
from fumehood.policy import globs
from fumehood.policy.model import COMMAND_LINE, MAX_RULES, Policy
from fumehood.policy.rules import Rank, Rule, Rules

MAX_NAMES = 20_000
MAX_TARGETS = 1_000


def links_on(path: str) -> Iterator[str]:
    """Where each symlink lies that the path passes through, as far as they can be followed."""
    seen, pending = set(), [path]
    while pending:
        for step in lineage(pending.pop().rstrip("/") or "/"):
            if not os.path.islink(step) or (folder := real_path(parent(step))) is None:
                continue
            if (link := os.path.join(folder, os.path.basename(step))) not in seen:
                seen.add(link)
                with suppress(OSError):
                    pending.append(os.path.join(folder, os.readlink(link)))
                yield link


class _Follower:
    def __init__(self, rules: Rules, matches: Matches) -> None:
        self._policy = rules.policy
        self._needed = (*self._policy.roots, self._policy.scratch or "/")
        self._users_own = (self._policy.home, *self._policy.roots, *self._policy.allow_write)
        exact = (
            rule for rule in rules.all if rule.rank == Rank.DENY and rule.action == "write" and not rule.glob
        )
        self.denied = [
            *((rule.path, rule) for rule in exact),
            *matches.paths.items(),
            *matches.also_read_only,
        ]
        # By whether they are hidden too. A glob counts only where it was found to match, as mounts need.
        self._covered = {
            False: {path for path, _ in self.denied},
            True: {path for path, rule in self.denied if rule.hides},
        }
        self._matched = matches.paths.keys()
        self.added: dict[tuple[bool, str], str] = {}  # whether it is hidden, and the path; with the reason
        self.gaps: dict[str, Gap] = {}

    @cached_property
    def _without_denies(self) -> Rules:
        """Which links are followed must not depend on the other denies."""
        return Rules(self._policy._replace(deny_read=(), deny_write=()))

    def follow(self, denied: str, rule: Rule) -> None:
        pending, followed, names = deque([denied]), {denied}, 0
        needed: set[tuple[bool, str]] = set()
        while pending:
            if os.path.islink(path := pending.popleft()):
                target = self._target(path, rule, needed)
                if target and followed.isdisjoint(lineage(target)):
                    followed.add(target)
                    pending.append(target)
                continue
            with suppress(OSError), os.scandir(path) as entries:
                for entry in entries:
                    if (names := names + 1) > MAX_NAMES:
                        self._name_gap(rule, f"{path} was not searched for symlinks, whose targets stay open")
                        break
                    if entry.is_symlink() or entry.is_dir():
                        pending.append(entry.path)

    def _name_gap(self, rule: Rule, text: str) -> None:
        if rule.hides:
            self.gaps.setdefault(rule.name, Gap("link-not-followed", f"under {rule.name}, {text}"))

    def _is_open(self, path: str, hides: bool) -> bool:
        return self._covered[hides].isdisjoint(lineage(path)) and self._is_allowed(path, hides)

    def _is_allowed(self, path: str, hides: bool) -> bool:
        return self._without_denies.allows("read" if hides else "write", path)

    def _target(self, link: str, rule: Rule, needed: set[tuple[bool, str]]) -> str | None:
        """Denies what the link leads to and the links on the way. Returns it, if it is to be searched too."""
        if (target := real_path(link)) is None:
            self._name_gap(rule, f"the symlink {link} cannot be followed")
            return None
        is_open = self._is_open(target, rule.hides)
        # A link from a hidden virtual environment to the system's Python must not hide that.
        is_meant = link in self._matched or any(is_within(target, each) for each in self._users_own)
        is_possible = not any(is_within(each, target) for each in self._needed) and not is_within(
            target, "/dev"
        )
        is_wanted = is_possible and (is_meant or not rule.hides)
        if is_open and (not is_wanted or len(needed) >= MAX_TARGETS):
            self._name_gap(rule, f"the symlink {link} leads to {target}, which stays open")
        elif len(needed) < MAX_TARGETS:
            steps = [(False, step) for step in links_on(link) if self._is_open(step, False)]
            self._add([*[(rule.hides, target)] * is_open, *steps], link, rule, needed)
        return target if is_wanted and self._is_allowed(target, rule.hides) else None

    def _add(
        self, denies: list[tuple[bool, str]], link: str, rule: Rule, needed: set[tuple[bool, str]]
    ) -> None:
        where = "" if rule.source == COMMAND_LINE else f" in {rule.source}"
        needed.update(denies)
        for deny in denies:
            self.added.setdefault(deny, f"{rule.name}{where}, by the link {link}")
        # To leave some out would let one deny weaken another.
        if len(self.added) > MAX_RULES:
            raise FumehoodError(
                f"symlinks in denied paths, such as {link}, lead to more than {MAX_RULES:,} other places",
                "Deny the folders that they lead into as well, or deny fewer paths.",
            )


def with_link_targets(rules: Rules, matches: Matches) -> tuple[Policy, list[Gap]]:
    follower, policy = _Follower(rules, matches), rules.policy
    for path, rule in follower.denied:
        follower.follow(path, rule)
    patterns: dict[bool, list[str]] = {True: [*policy.deny_read], False: [*policy.deny_write]}
    sources = dict(policy.sources)
    for (hides, path), reason in follower.added.items():
        patterns[hides].append(pattern := globs.escape(path))
        sources[f"deny-{'read' if hides else 'write'} {pattern}"] = reason
    widened = policy._replace(deny_read=(*patterns[True],), deny_write=(*patterns[False],), sources=sources)
    return widened, list(follower.gaps.values())
