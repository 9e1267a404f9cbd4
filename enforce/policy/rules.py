"""What a policy means: its rules, and which of them decides an action on a path."""

import shlex
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import Literal, NamedTuple

from fumehood.base.paths import ancestors, is_within, lineage
from fumehood.enforce.policy.model import Policy, Scratch

Action = Literal["write", "read", "exec", "connect"]
ACTIONS: tuple[Action, ...] = ("write", "read", "exec", "connect")


class Rank(IntEnum):
    """Of the rules that cover a path the highest rank wins, and among equals the longest path."""

    FALLBACK = 0
    DEFAULT = 1
    ALLOW = 2
    DENY = 3
    OWN = 4
    TEMPORARY = 5


class Rule(NamedTuple):
    action: Action
    path: str  # covers all beneath it; empty for a fallback, "@name" for an abstract socket
    allows: bool
    rank: Rank
    name: str

    @property
    def precedence(self) -> tuple[int, int]:
        return self.rank, len(self.path)

    @property
    def is_explicit_deny(self) -> bool:
        return self.rank in (Rank.DENY, Rank.OWN)

    @property
    def is_recorded(self) -> bool:
        return self.action == "write" and self.allows and self.rank != Rank.TEMPORARY

    @property
    def opens_devices(self) -> bool:
        return self.allows and self.rank == Rank.ALLOW and is_within(self.path, "/dev")

    def hint(self, path: str) -> str:
        """How to get past this refusal. `path` is what an allow would have to name."""
        if self.rank == Rank.OWN:
            return "no rule can allow this"
        if self.rank == Rank.DENY:
            return f"no allow lifts it: drop that --{self.name.partition(' ')[0]} from the command line"
        flag = {"write": "--allow-write", "connect": "--allow-socket", "exec": "--only-exec"}[self.action]
        return f"allow it with {flag} {shlex.quote(path)}"


def _rules_of(policy: Policy) -> Iterator[Rule]:
    def each(action: Action, paths: Iterable[str], allows: bool, rank: Rank, name: str) -> Iterator[Rule]:
        return (Rule(action, path, allows, rank, name.replace("{}", path)) for path in paths)

    yield Rule("write", "", False, Rank.FALLBACK, "default: no writes outside the roots")
    yield from each("write", policy.shared_memory, True, Rank.DEFAULT, "default: shared memory")
    yield from each("write", policy.git_folders, True, Rank.DEFAULT, "default: git folder {}")
    yield from each("write", policy.roots, True, Rank.ALLOW, "root {}")
    yield from each("write", policy.allow_write, True, Rank.ALLOW, "allow-write {}")
    yield from each("write", policy.kernel_folders, False, Rank.OWN, "the kernel's settings")
    yield from each("write", policy.installation, False, Rank.OWN, "Fumehood's installation")

    yield Rule("read", "", True, Rank.FALLBACK, "default: read what the user may read")
    for action in ("write", "read"):
        yield from each(action, policy.records, False, Rank.OWN, "Fumehood's records")

    if policy.only_exec:
        yield Rule("exec", "", False, Rank.FALLBACK, "only-exec: not on the list")
    else:
        yield Rule("exec", "", True, Rank.FALLBACK, "default: run any program")
    yield from each("exec", policy.only_exec, True, Rank.ALLOW, "only-exec {}")
    yield from each("exec", policy.deny_exec, False, Rank.DENY, "deny-exec {}")

    yield Rule("connect", "", False, Rank.FALLBACK, "default: no Unix sockets but the session's own")
    yield from each("connect", policy.service_sockets, True, Rank.DEFAULT, "default: name service and logs")
    yield from each("connect", policy.engine_sockets, False, Rank.DEFAULT, "default: no container engine")
    yield from each("connect", policy.allow_sockets, True, Rank.ALLOW, "allow-socket {}")
    yield from each("connect", policy.deny_sockets, False, Rank.DENY, "deny-socket {}")

    if policy.scratch:
        scratch = Scratch(policy.scratch)
        yield Rule("write", scratch.folder, False, Rank.OWN, "Fumehood's own files")
        yield Rule("exec", scratch.decoy_program, False, Rank.OWN, "Fumehood's own files")
        yield Rule("connect", scratch.decoy_socket, False, Rank.OWN, "Fumehood's own files")
        yield Rule("write", scratch.temporary, True, Rank.TEMPORARY, "default: private temporary folder")


class Rules:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.all = tuple(dict.fromkeys(_rules_of(policy)))
        self._at: dict[tuple[Action, str], list[Rule]] = {}
        for rule in self.all:
            self._at.setdefault((rule.action, rule.path), []).append(rule)

    def decide(self, action: Action, path: str) -> Rule:
        covering = (rule for place in ("", *lineage(path)) for rule in self._at.get((action, place), ()))
        return max(covering, key=lambda rule: rule.precedence)

    def allows(self, action: Action, path: str) -> bool:
        return self.decide(action, path).allows

    def pinned(self) -> dict[str, Rule]:
        """Writable names that must not be renamed or replaced, each with the rule that this would defeat."""
        pins = {}
        for rule in self.all:
            if rule.is_explicit_deny:
                pins.update({path: rule for path in ancestors(rule.path) if self.allows("write", path)})
        # A symlink left in its place would redirect the next session that is given the same rule. One that
        # lies within another writable path is caught then, when the rules are resolved.
        for path in (*self.policy.roots, *self.policy.allow_write, *self.policy.git_folders):
            if not any(self.allows("write", folder) for folder in ancestors(path)):
                pins[path] = self.decide("write", path)
        return pins
