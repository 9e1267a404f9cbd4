"""Compiles rules into the table that the probes walk: see `struct cell` in probes/bpf/events.h."""

import os
from collections.abc import Iterator

from fumehood.enforce.policy.rules import ACTIONS, Rule, Rules
from fumehood.linux.mount_table import Location, MountTable
from fumehood.probes import layout

_BYTE_VALUES = 256


class _Node:
    __slots__ = ("children", "pinned", "rules")

    def __init__(self) -> None:
        self.children: dict[int, _Node] = {}
        self.rules: tuple[Rule, ...] = ()
        self.pinned = False

    def descend(self, location: Location) -> "_Node":
        node = self
        for byte in subject_of(location) + b"/":
            node = node.children.get(byte) or node.children.setdefault(byte, _Node())
        return node


def subject_of(location: Location) -> bytes:
    return location.device.to_bytes(layout.DEVICE_BYTES, "little") + os.fsencode(location.path.rstrip("/"))


def _locations(rule: Rule, mounts: MountTable) -> Iterator[Location]:
    if rule.path.startswith("@"):
        yield Location(0, rule.path)
        return
    yield mounts.locate(rule.path)
    for mount in mounts.beneath(rule.path):
        # A read-only view of a folder, mounted in a root, is no licence to write it by its other names.
        if not (rule.action == "write" and rule.allows and "ro" in mount.options):
            yield Location(mount.device, mount.root)


def _verdict(rule: Rule, number: int) -> int:
    return (
        number
        | layout.VERDICT_ALLOW * rule.allows
        | layout.VERDICT_RECORD * rule.is_recorded
        | layout.VERDICT_DEVICE * rule.opens_devices
        | layout.VERDICT_EXPLICIT * rule.is_explicit_deny
    )


def _build_trie(rules: Rules, mounts: MountTable) -> _Node:
    top = _Node()
    for rule in rules.all:
        for node in map(top.descend, _locations(rule, mounts)) if rule.path else [top]:
            node.rules += (rule,)
    for path in rules.pinned():
        top.descend(mounts.locate(path)).pinned = True
    return top


def compile_rules(rules: Rules, mounts: MountTable) -> bytes:
    verdict_of = {rule: _verdict(rule, number) for number, rule in enumerate(rules.all, 1)}
    moves: dict[int, tuple[int, int]] = {}
    answers: dict[int, tuple[int, ...]] = {}
    state = layout.STATE_START - 1
    # Each entry: a node, the move that leads to it, and the rules and verdicts that it inherits.
    pending: list[tuple[_Node, int | None, dict[str, Rule], tuple[int, ...]]]
    pending = [(_build_trie(rules, mounts), None, {}, ())]
    while pending:
        node, arrival, deciding, verdicts = pending.pop()
        if node.rules:
            ranked = sorted((*deciding.values(), *node.rules), key=lambda rule: rule.precedence)
            deciding = {rule.action: rule for rule in ranked}
            verdicts = tuple(verdict_of[deciding[action]] for action in ACTIONS)
        state += 1
        while not moves.keys().isdisjoint([state + byte for byte in node.children]):
            state += 1
        answers[state] = (*verdicts, node.pinned)
        if arrival is not None:
            moves[arrival] = (moves[arrival][0], state)
        for byte, child in node.children.items():
            moves[state + byte] = (state, 0)
            pending.append((child, state + byte, deciding, verdicts))
    no_move, no_answer = (0, 0), (0,) * (len(ACTIONS) + 1)
    return b"".join(
        layout.CELL.pack(*moves.get(slot, no_move), *answers.get(slot, no_answer))
        for slot in range(state + _BYTE_VALUES)
    )
