"""Compiles rules into the table that the probes walk: see `struct cell` in probes/bpf/events.h."""

import os
from collections.abc import Iterator

from fumehood.base.errors import FumehoodError
from fumehood.enforce.resolve.aliases import rename_guards_by_other_names
from fumehood.enforce.tables.automaton import State, pack, subject_of
from fumehood.linux.mount_table import Location, MountTable
from fumehood.policy.globs import GlobSet
from fumehood.policy.rules import ACTIONS, Action, Rank, Rule, Rules
from fumehood.probes import layout


def _locations(path: str, allows_writes: bool, mounts: MountTable) -> Iterator[Location]:
    if path.startswith("@"):
        yield Location(0, path)
        return
    yield mounts.locate(path)
    for mount in mounts.beneath(path):
        # A read-only view of a folder, mounted in a root, is no licence to write it by its other names.
        if not (allows_writes and "ro" in mount.options):
            yield Location(mount.device, mount.root)


def name_bit(name: bytes) -> int:
    """As `has_only_free_names` in probes/bpf/lsm_files.h has it."""
    return 1 << ((int.from_bytes(name[:4], "little") + len(name)) * layout.NAME_FACTOR >> 26 & 63)


def _free_names(rules: Rules, mounts: MountTable) -> int:
    """All that a rule covers has the rule's last name in its path, unless it is at a filesystem's top."""
    free = (1 << 64) - 1
    for path in {rule.path for rule in rules.all if rule.action == "read" and not rule.allows}:
        for location in _locations(path or "/", False, mounts):
            if not (name := location.path.rstrip("/").rpartition("/")[2]):
                return 0
            free &= ~name_bit(os.fsencode(name))
    return free


def _verdict(rule: Rule, number: int, audit: bool) -> int:
    verdict = number | layout.VERDICT_FINAL * (rule.rank >= Rank.DENY)
    if audit and not rule.allows and rule.rank != Rank.OWN:
        records = rule.action == "write"
        return verdict | layout.VERDICT_ALLOW | layout.VERDICT_AUDIT | layout.VERDICT_RECORD * records
    return (
        verdict
        | layout.VERDICT_ALLOW * rule.allows
        | layout.VERDICT_RECORD * rule.is_recorded
        | layout.VERDICT_DEVICE * rule.opens_devices
        | layout.VERDICT_EXPLICIT * rule.is_explicit_deny
    )


class _Compiler:
    def __init__(self, rules: Rules, mounts: MountTable, for_followed: bool) -> None:
        self._rules = rules
        self._mounts = mounts
        audit = rules.policy.audit
        self._verdicts = {rule: _verdict(rule, number, audit) for number, rule in enumerate(rules.all, 1)}
        for rule in self._verdicts if for_followed else ():
            # There a device is a file like any other.
            self._verdicts[rule] |= layout.VERDICT_FOLLOWED | layout.VERDICT_DEVICE * rule.allows
        self.states = [State()]

    def _descend(self, location: Location) -> State:
        state = self.states[0]
        for byte in subject_of(location):
            if (following := state.moves.get(byte)) is None:
                following = state.moves[byte] = State()
                self.states.append(following)
            state = following
        return state

    def add_paths(self) -> None:
        """A trie, in which each state has the verdicts of the rules that end there or above."""
        ending: dict[State, list[Rule]] = {}
        found: dict[tuple[str, bool], list[State]] = {
            ("", False): self.states[:1],
            ("", True): self.states[:1],
        }
        for rule in self._rules.all:
            if not rule.glob:
                place = rule.path, rule.action == "write" and rule.allows
                if place not in found:
                    found[place] = list(map(self._descend, _locations(*place, self._mounts)))
                for state in found[place]:
                    ending.setdefault(state, []).append(rule)
        enforced = self._rules.enforced
        for path in enforced.rename_guards | rename_guards_by_other_names(enforced, self._mounts):
            self._descend(self._mounts.locate(path)).is_guarded = True
        for path in self._rules.listable:
            self._descend(self._mounts.locate(path)).is_listable = True
        pending: list[tuple[State, dict[str, Rule], tuple[int, ...]]] = [(self.states[0], {}, ())]
        while pending:
            state, deciding, verdicts = pending.pop()
            if state in ending:
                ranked = sorted((*deciding.values(), *reversed(ending[state])), key=lambda r: r.precedence)
                deciding = {rule.action: rule for rule in ranked}
                verdicts = tuple(self._verdicts[deciding[action]] for action in ACTIONS)
            state.verdicts = verdicts
            for child in state.moves.values():
                if child:
                    pending.append((child, deciding, verdicts))

    def add_globs(self, globs: GlobSet[dict[Action, Rule]]) -> State | None:
        if not globs.values:
            return None
        from fumehood.enforce.tables.glob_automaton import Pattern
        from fumehood.enforce.tables.glob_passes import glob_states

        def pattern(location: Location, segments: tuple[tuple[str, ...], ...], number: int) -> Pattern:
            rules = globs.values[number]
            verdicts = tuple(self._verdicts[rules[action]] if action in rules else 0 for action in ACTIONS)
            return Pattern(subject_of(location), segments, number, verdicts)

        own = [rules["write"] for rules in globs.values]
        patterns = [pattern(self._mounts.locate(rule.path), rule.glob, n) for n, rule in enumerate(own)]
        # On each mount beneath its folder, a glob goes on from where the mount point left it.
        for mount in {mount for path in {rule.path for rule in own} for mount in self._mounts.beneath(path)}:
            progress, location = globs.along(mount.point), Location(mount.device, mount.root)
            if progress.matched is not None:
                patterns.append(pattern(location, (), progress.matched))
            patterns += [
                pattern(location, rest, number)
                for number, rest in progress.rests()
                if len(rest) <= len(own[number].glob)
            ]
        start, states = glob_states(patterns, guards_moves=not self._rules.policy.audit)
        self.states += states
        return start


def compile_rules(rules: Rules, mounts: MountTable, *, for_followed: bool = False) -> bytes:
    if len(rules.all) > layout.VERDICT_RULE:
        raise FumehoodError("the session has too many rules", "Name folders instead of their files.")
    compiler = _Compiler(rules, mounts, for_followed)
    compiler.add_paths()
    starts = [compiler.add_globs(globs) for globs in rules.globs]
    return pack(compiler.states, starts, _free_names(rules, mounts))
