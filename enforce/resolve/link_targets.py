"""Whoever denies a symlink, or a folder that holds one, means the file that it leads to.

Call these with the file rights of the session's owner.
"""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from fumehood.base.gaps import Gap
from fumehood.base.paths import is_within, lineage, parent
from fumehood.enforce.resolve.glob_walk import Matches
from fumehood.policy import globs
from fumehood.policy.model import COMMAND_LINE, Policy
from fumehood.policy.rules import Rank, Rule, Rules

MAX_NAMES = 20_000
MAX_TARGETS = 1_000


def links_on(path: str) -> Iterator[str]:
    """Where each symlink lies that the path passes through."""
    seen, pending = set(), [path]
    while pending:
        for step in lineage(pending.pop().rstrip("/") or "/"):
            if not os.path.islink(step):
                continue
            link = os.path.join(os.path.realpath(parent(step)), os.path.basename(step))
            if link not in seen:
                seen.add(link)
                pending.append(os.path.join(parent(link), os.readlink(link)))
                yield link


class _Follower:
    def __init__(self, rules: Rules, matches: Matches) -> None:
        self._rules, self._policy = rules, rules.policy
        self._needed = (*self._policy.roots, self._policy.scratch or "/")
        self._users_own = (self._policy.home, *self._policy.roots, *self._policy.allow_write)
        exact = (
            rule for rule in rules.all if rule.rank == Rank.DENY and rule.action == "write" and not rule.glob
        )
        self._pending = deque([*((rule.path, rule) for rule in exact), *matches.paths.items()])
        self._matched = matches.paths.keys()
        self.added: dict[tuple[bool, str], str] = {}  # whether it is hidden, and the path; with the reason
        self.gaps: dict[str, Gap] = {}

    def follow(self) -> None:
        names = 0
        while self._pending:
            path, rule = self._pending.popleft()
            if os.path.islink(path):
                self._add_target(path, rule)
                continue
            with suppress(OSError), os.scandir(path) as entries:
                for entry in entries:
                    if (names := names + 1) > MAX_NAMES:
                        self._name_gap(rule, f"{path} was not searched for symlinks, whose targets stay open")
                        break
                    if entry.is_symlink() or entry.is_dir():
                        self._pending.append((entry.path, rule))

    def _name_gap(self, rule: Rule, text: str) -> None:
        if rule.hides:
            self.gaps.setdefault(rule.name, Gap("link-not-followed", f"under {rule.name}, {text}"))

    def _add_target(self, link: str, rule: Rule) -> None:
        target = os.path.realpath(link)
        is_open = self._rules.allows("read" if rule.hides else "write", target)
        # A link from a hidden virtual environment to the system's Python must not hide that.
        is_meant = link in self._matched or any(is_within(target, each) for each in self._users_own)
        is_possible = not any(is_within(each, target) for each in self._needed) and not is_within(
            target, "/dev"
        )
        if len(self.added) >= MAX_TARGETS or (is_open and not (is_possible and (is_meant or not rule.hides))):
            self._name_gap(rule, f"the symlink {link} leads to {target}, which stays open")
            return
        where = "" if rule.source == COMMAND_LINE else f" in {rule.source}"
        reason = f"{rule.name}{where}, by the link {link}"
        if is_open and (rule.hides, target) not in self.added:
            self.added[rule.hides, target] = reason
            self._pending.append((target, rule))
        for step in links_on(link):
            if self._rules.allows("write", step):
                self.added.setdefault((False, step), reason)


def with_link_targets(rules: Rules, matches: Matches) -> tuple[Policy, list[Gap]]:
    follower, policy = _Follower(rules, matches), rules.policy
    follower.follow()
    patterns: dict[bool, list[str]] = {True: [*policy.deny_read], False: [*policy.deny_write]}
    sources = dict(policy.sources)
    for (hides, path), reason in follower.added.items():
        patterns[hides].append(pattern := globs.escape(path))
        sources[f"deny-{'read' if hides else 'write'} {pattern}"] = reason
    widened = policy._replace(deny_read=(*patterns[True],), deny_write=(*patterns[False],), sources=sources)
    return widened, list(follower.gaps.values())
