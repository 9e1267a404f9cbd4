"""What a policy means: its rules, and which of them decides an action on a path."""

import itertools
import shlex
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import ancestors, is_within, lineage
from fumehood.policy import globs
from fumehood.policy.globs import GlobSet, Segment
from fumehood.policy.model import COMMAND_LINE, GRANT, Policy, Scratch
from fumehood.policy.views import View, stand_ins

Action = Literal["write", "read", "exec", "connect"]
ACTIONS: tuple[Action, ...] = ("write", "read", "exec", "connect")
NO_ENGINE = "default: no container engine"
HIDE_HOME = "hide-home"
KERNEL_SETTINGS, OWN_FILES = "the kernel's settings", "Fumehood's own files"
_ALLOWING_FLAGS = {
    "write": "--allow-write",
    "read": "--allow-read",
    "connect": "--allow-socket",
    "exec": "--only-exec",
}


class Rank(IntEnum):
    """Of the rules that cover a path the highest rank wins, and among equals the longest path.

    Of two denies, one that names a path comes before a glob.
    """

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
    source: str = COMMAND_LINE
    glob: tuple[Segment, ...] = ()  # if there is one, the rule covers only what it matches beneath `path`
    hides: bool = False  # the path is closed to every action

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
            return lifting_hint(self.name, self.source)
        return f"allow it with {_ALLOWING_FLAGS[self.action]} {shlex.quote(path)}"


def lifting_hint(rule_name: str, source: str) -> str:
    if source == COMMAND_LINE:
        return f"no allow lifts it: drop that --{rule_name.partition(' ')[0]} from the command line"
    return f"no allow lifts it: it comes from {source}"


def _denied_files(policy: Policy) -> Iterator[Rule]:
    """What is hidden is closed to writes too, or a rename or a link would bring it to light."""
    for flag, patterns in (("deny-read", policy.deny_read), ("deny-write", policy.deny_write)):
        for pattern in patterns:
            name, hides, (path, glob) = f"{flag} {pattern}", flag == "deny-read", globs.split(pattern)
            source = policy.sources.get(name, COMMAND_LINE)
            for action in ACTIONS if hides else ACTIONS[:1]:
                yield Rule(action, path, False, Rank.DENY, name, source, glob, hides)


def _kept_readable(policy: Policy) -> Iterator[tuple[tuple[str, ...], str]]:
    """Under hide_home: some paths, and the name of their rule."""
    named = {
        "root {}": policy.roots,
        "allow-write {}": policy.allow_write,
        "allow-read {}": policy.allow_read,
        "default: git folder {}": policy.git_folders,
    }
    for name, paths in named.items():
        for path, home in itertools.product(paths, policy.homes):
            if is_within(home, path):
                raise FumehoodError(
                    f"--hide-home cannot hide {home}, since {name.replace('{}', path)} holds all of it",
                    "Name folders within it, or drop --hide-home.",
                )
    needed = {
        "allow-socket {}": tuple(each for each in policy.allow_sockets if each.startswith("/")),
        "only-exec {}": policy.only_exec,
        "default: Fumehood's installation": policy.installation,
        "default: the session's own files": tuple(filter(None, [policy.scratch])),
    }
    for name, paths in (named | needed).items():
        yield tuple(path for path in paths if not any(is_within(home, path) for home in policy.homes)), name


def _rules_of(policy: Policy) -> Iterator[Rule]:
    def each(action: Action, paths: Iterable[str], allows: bool, rank: Rank, name: str) -> Iterator[Rule]:
        for path in paths:
            named = name.replace("{}", path)
            source = policy.sources.get(named, COMMAND_LINE)
            yield Rule(
                action,
                path,
                allows,
                rank,
                f"{named}, {source}" if source.startswith(GRANT) else named,
                source,
            )

    yield Rule("write", "", False, Rank.FALLBACK, "default: no writes outside the roots")
    yield from each("write", policy.shared_memory, True, Rank.DEFAULT, "default: shared memory")
    yield from each("write", policy.git_folders, True, Rank.DEFAULT, "default: git folder {}")
    yield from each("write", policy.roots, True, Rank.ALLOW, "root {}")
    yield from each("write", policy.allow_write, True, Rank.ALLOW, "allow-write {}")
    yield from each("write", policy.kernel_folders, False, Rank.OWN, KERNEL_SETTINGS)
    yield from each("write", policy.installation, False, Rank.OWN, "Fumehood's installation")
    yield from each("write", policy.policy_files, False, Rank.OWN, "the policy in force")
    yield from each("write", policy.saved_places, False, Rank.OWN, "the user's saved settings")
    yield from _denied_files(policy)

    yield Rule("read", "", True, Rank.FALLBACK, "default: read what the user may read")
    if policy.hide_home:
        yield from each("read", policy.homes, False, Rank.DEFAULT, HIDE_HOME)
        for paths, name in _kept_readable(policy):
            yield from each("read", paths, True, Rank.ALLOW, name)
    for action in ("write", "read", "connect"):
        for path in policy.records:
            yield Rule(action, path, False, Rank.OWN, "Fumehood's records", hides=True)

    if policy.only_exec:
        yield Rule("exec", "", False, Rank.FALLBACK, "only-exec: not on the list")
    else:
        yield Rule("exec", "", True, Rank.FALLBACK, "default: run any program")
    yield from each("exec", policy.only_exec, True, Rank.ALLOW, "only-exec {}")
    yield from each("exec", policy.deny_exec, False, Rank.DENY, "deny-exec {}")

    yield Rule("connect", "", False, Rank.FALLBACK, "default: no Unix sockets but the session's own")
    yield from each("connect", policy.service_sockets, True, Rank.DEFAULT, "default: name service and logs")
    yield from each("connect", policy.engine_sockets, False, Rank.DEFAULT, NO_ENGINE)
    # The gateway is the only way there, whatever else is allowed.
    yield from each("connect", filter(None, [policy.docker_socket]), False, Rank.OWN, NO_ENGINE)
    yield from each("connect", policy.allow_sockets, True, Rank.ALLOW, "allow-socket {}")
    yield from each("connect", policy.deny_sockets, False, Rank.DENY, "deny-socket {}")

    if policy.scratch:
        scratch = Scratch(policy.scratch)
        yield Rule("write", scratch.folder, False, Rank.OWN, OWN_FILES)
        yield Rule("exec", scratch.decoy_program, False, Rank.OWN, OWN_FILES)
        yield Rule("connect", scratch.decoy_socket, False, Rank.OWN, OWN_FILES)
        yield Rule("connect", scratch.agent_socket, True, Rank.TEMPORARY, "default: the session's supervisor")
        if policy.docker_socket:
            yield Rule("connect", scratch.docker_socket, True, Rank.TEMPORARY, "docker: the gateway")
        yield Rule("write", scratch.temporary, True, Rank.TEMPORARY, "default: private temporary folder")
        for folder, stand_in in stand_ins(policy).items():
            yield Rule("write", stand_in, True, Rank.TEMPORARY, f"private-tmp {folder}")


class Rules:
    def __init__(self, policy: Policy, *, after: "Rules | None" = None) -> None:
        """The probes know a rule by its place in `all`, so those of `after` keep theirs."""
        self._index(policy, tuple(dict.fromkeys((*(after.all if after else ()), *_rules_of(policy)))))

    def _index(self, policy: Policy, rules: tuple[Rule, ...]) -> None:
        self.policy, self.all = policy, rules
        self.view = View(policy)
        self._at: dict[tuple[Action, str], list[Rule]] = {}
        for rule in self.all:
            if not rule.glob:
                self._at.setdefault((rule.action, rule.path), []).append(rule)
        # Those of deny-read, then those of deny-write. Each pattern has a rule for each action it refuses.
        self.globs = [self._glob_set(hides) for hides in (True, False)]
        # A start asks about the same few paths again and again.
        self.decide = lru_cache(maxsize=512)(self._decide)

    def _glob_set(self, hides: bool) -> GlobSet[dict[Action, Rule]]:
        patterns: dict[tuple[str, tuple[Segment, ...]], dict[Action, Rule]] = {}
        for rule in self.all:
            if rule.glob and rule.hides == hides:
                patterns.setdefault((rule.path, rule.glob), {}).setdefault(rule.action, rule)
        return GlobSet((*pattern, rules) for pattern, rules in patterns.items())

    def _decide(self, action: Action, path: str) -> Rule:
        """For a path on the host."""
        at = self._at
        covering = [rule for place in ("", path, *ancestors(path)) for rule in at.get((action, place), ())]
        rule = max(covering, key=lambda rule: rule.precedence) if covering[1:] else covering[0]
        if rule.rank < Rank.DENY:
            for patterns in self.globs:
                if patterns.values and (matched := patterns.match(path)) and action in matched:
                    return matched[action]
        return rule

    def judge(self, action: Action, path: str) -> Rule:
        """For a path as the session sees it."""
        return self.decide(action, self.view.host_path(path))

    def allows(self, action: Action, path: str) -> bool:
        return self.decide(action, path).allows

    def judge_link(self, path: str) -> Rule | None:
        """The rule that a symlink at this name would lead around."""
        if path in self.rename_guards:
            return self.rename_guards[path]
        if self.decide("write", path).rank < Rank.DENY:
            for patterns in self.globs:
                if (number := patterns.along(path).waypoint_of()) is not None:
                    return patterns.values[number]["write"]
        return None

    def judge_move(self, old: str, new: str) -> Rule | None:
        """The rule that would cover other files than before, were a folder so renamed."""
        if rule := self.rename_guards.get(old) or self.rename_guards.get(new):
            return rule
        if self.decide("write", new).rank >= Rank.DENY:
            return None
        for patterns in self.globs:
            before, after = patterns.along(old).rests(), patterns.along(new).rests()
            differing = {rest for _, rest in before} ^ {rest for _, rest in after}
            if differing:
                return patterns.values[min(n for n, rest in before | after if rest in differing)]["write"]
        return None

    @cached_property
    def rename_guards(self) -> dict[str, Rule]:
        """Writable names that must not be renamed or replaced, each with the rule that this would defeat."""
        above: dict[str, Rule] = {}
        for rule in self.all:
            if rule.is_explicit_deny:
                above |= dict.fromkeys(lineage(rule.path) if rule.glob else ancestors(rule.path), rule)
        rename_guards = {path: rule for path, rule in above.items() if self.allows("write", path)}
        # A symlink left in its place would redirect the next session that is given the same rule. One that
        # lies within another writable path is caught then, when the rules are resolved.
        for path in (*self.policy.roots, *self.policy.allow_write, *self.policy.git_folders):
            if not any(self.allows("write", folder) for folder in ancestors(path)):
                rename_guards[path] = self.decide("write", path)
        return rename_guards

    @cached_property
    def kept_readable(self) -> set[str]:
        """The paths that hide_home spares, unless a deny covers them."""
        named = (rule.path for rule in self.all if rule.action == "read" and rule.rank == Rank.ALLOW)
        return {path for path in named if self.allows("read", path)}

    @cached_property
    def listable(self) -> set[str]:
        """The hidden folders on the way to those. Some tools list each folder above their own."""
        above = {*self.policy.homes, *(each for path in self.kept_readable for each in ancestors(path))}
        return {path for path in above if self.decide("read", path).name == HIDE_HOME}

    @cached_property
    def enforced(self) -> "Rules":
        """Under --audit, the rules that protect Fumehood and no others."""
        if not self.policy.audit:
            return self
        lifted = self.policy._replace(
            deny_write=(), deny_read=(), deny_sockets=(), deny_exec=(), only_exec=(), hide_home=False
        )
        return Rules(
            lifted._replace(
                allow_write=(*lifted.allow_write, "/"),
                allow_sockets=(*lifted.allow_sockets, "/"),
                audit=False,
            )
        )
