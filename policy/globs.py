"""Patterns of paths. `*` stays within one name, and `**` spans any number of folders, none included.

Nothing else is special, save that `[*]` is a star itself. What a pattern matches covers all beneath it.
"""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Generic, NamedTuple, TypeVar

# One name of a pattern, as the literal pieces between its stars.
Segment = tuple[str, ...]
ANY_DEPTH: Segment = ()

Value = TypeVar("Value")
_FEW = 8  # so many patterns are sooner tried one by one than compiled


def escape(path: str) -> str:
    """The pattern that matches just this path."""
    return path.replace("*", "[*]")


def segment_of(name: str) -> Segment:
    if name == "**":
        return ANY_DEPTH
    return tuple(piece.replace("\0", "*") for piece in name.replace("[*]", "\0").split("*"))


def split(pattern: str) -> tuple[str, tuple[Segment, ...]]:
    """The path before the first wildcard, and the segments from there on."""
    if "*" not in pattern:
        return pattern, ()
    segments = [segment_of(name) for name in pattern.split("/") if name]
    while segments and segments[-1] == ANY_DEPTH:
        segments.pop()
    cut = next((index for index, each in enumerate(segments) if len(each) != 1), len(segments))
    return "/" + "/".join(each[0] for each in segments[:cut]), tuple(segments[cut:])


def _fits(segment: Segment, name: str) -> bool:
    first, *middle, last = segment
    position = len(first)
    for piece in middle:
        if (position := name.find(piece, position)) < 0:
            return False
        position += len(piece)
    return name.startswith(first) and name.endswith(last) and position <= len(name) - len(last)


def _any_of(words: Iterable[str]) -> "re.Pattern[str]":
    """Grouped by their first letters, since `re` tries alternatives in turn."""
    groups = groupby(sorted(words), key=lambda word: word[:1])
    return re.compile(
        "|".join(
            f"{re.escape(letter)}(?:{'|'.join(re.escape(word[1:]) for word in alike)})"
            for letter, alike in groups
        )
    )


_Children = dict[Segment, "_Node"]


class _Node:
    __slots__ = ("deep", "ends", "inner", "is_deep", "is_waypoint", "literal", "rests", "sieve", "wild")

    def __init__(self, *, is_deep: bool = False, is_waypoint: bool = False) -> None:
        self.is_deep = is_deep
        self.is_waypoint = is_waypoint
        self.literal: dict[str, _Node] = {}
        # By the last letter, or else the first and a slash; then by the lengths of the first and last pieces;
        # then by those pieces. Few are left to try.
        self.wild: dict[str, dict[tuple[int, int], dict[tuple[str, str], _Children]]] = {}
        self.inner: _Children = {}  # those with a star at each end
        self.sieve: re.Pattern[str] | None = None  # finds something in each name that one of `inner` fits
        self.deep: _Node | None = None
        self.ends: list[int] = []
        self.rests: list[tuple[int, tuple[Segment, ...]]] = []

    def grow(self, segment: Segment) -> "_Node":
        if segment == ANY_DEPTH:
            self.deep = self.deep or _Node(is_deep=True)
            return self.deep
        child = _Node(is_waypoint=any(segment))
        if len(segment) == 1:
            return self.literal.setdefault(segment[0], child)
        first, last = segment[0], segment[-1]
        if not first and not last:
            return self.inner.setdefault(segment, child)
        by_lengths = self.wild.setdefault(last[-1:] or f"{first[0]}/", {})
        alike = by_lengths.setdefault((len(first), len(last)), {}).setdefault((first, last), {})
        return alike.setdefault(segment, child)

    def children(self, name: str) -> list["_Node"]:
        found = [self.literal[name]] if name in self.literal else []
        if self.wild:
            for letter in (name[-1:], name[:1] + "/"):
                if letter in self.wild:
                    for (first, last), by_ends in self.wild[letter].items():
                        if alike := by_ends.get((name[:first], name[len(name) - last :])):
                            found += (child for segment, child in alike.items() if _fits(segment, name))
        if self.inner:
            if self.sieve is None and len(self.inner) > _FEW:
                self.sieve = _any_of(max(segment, key=len) for segment in self.inner)
            if self.sieve is None or self.sieve.search(name):
                found += (child for segment, child in self.inner.items() if _fits(segment, name))
        return found


def _closure(nodes: Iterable[_Node]) -> frozenset[_Node]:
    found = set()
    for node in nodes:
        each: _Node | None = node
        while each:
            found.add(each)
            each = each.deep
    return frozenset(found)


class Progress(NamedTuple):
    """How far a path has come in each pattern of a set."""

    nodes: frozenset[_Node]
    matched: int | None = None  # the first pattern to match the shallowest name

    def step(self, name: str) -> "Progress":
        if self.matched is not None:
            return self
        beneath = self.past(self.reached(name))
        matched = min((number for node in beneath.nodes for number in node.ends), default=None)
        return beneath if matched is None else Progress(frozenset(), matched)

    def reached(self, name: str) -> list[_Node]:
        """Where a name leads other than by `**`. The patterns in their `ends` match it."""
        return [child for node in self.nodes for child in node.children(name)]

    def past(self, reached: list[_Node]) -> "Progress":
        """Beneath the name that reached these, as if no pattern had matched it."""
        return Progress(_closure([*reached, *(node for node in self.nodes if node.is_deep)]))

    def rests(self) -> set[tuple[int, tuple[Segment, ...]]]:
        """Each pattern that can still match beneath here, with what it would take."""
        return {rest for node in self.nodes for rest in node.rests}

    def waypoint_of(self) -> int | None:
        """A pattern that names this very folder on its way, as `**/.git/hooks` does `.git`."""
        return min((rest[0] for node in self.nodes if node.is_waypoint for rest in node.rests), default=None)


class GlobSet(Generic[Value]):
    """Patterns share their common beginnings, so a path is read once for all of them."""

    def __init__(self, patterns: Iterable[tuple[str, tuple[Segment, ...], Value]]) -> None:
        self.values: list[Value] = []
        top = _Node()
        for number, (folder, wild, value) in enumerate(patterns):
            self.values.append(value)
            segments = (*((name,) for name in folder.split("/") if name), *wild)
            node = top
            for index, segment in enumerate(segments):
                node.rests.append((number, segments[index:]))
                node = node.grow(segment)
                if node.is_deep:
                    node.rests.append((number, segments[index:]))
            node.ends.append(number)
        self.start = Progress(_closure([top]) if self.values else frozenset())

    def along(self, path: str) -> Progress:
        progress = self.start
        for name in path.split("/")[1:]:
            if not progress.nodes:
                break
            if name:
                progress = progress.step(name)
        return progress

    def match(self, path: str) -> Value | None:
        matched = self.along(path).matched
        return None if matched is None else self.values[matched]
