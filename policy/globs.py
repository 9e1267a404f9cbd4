"""Patterns of paths. `*` stays within one name, and `**` spans any number of folders, none included.

Nothing else is special, save that `[*]` is a star itself. What a pattern matches covers all beneath it.
"""

from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

# One name of a pattern, as the literal pieces between its stars.
Segment = tuple[str, ...]
ANY_DEPTH: Segment = ()

Value = TypeVar("Value")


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


class _Node:
    __slots__ = ("deep", "ends", "is_deep", "is_waypoint", "literal", "rests", "wild")

    def __init__(self, *, is_deep: bool = False, is_waypoint: bool = False) -> None:
        self.is_deep = is_deep
        self.is_waypoint = is_waypoint
        self.literal: dict[str, _Node] = {}
        # By the lengths of the first and last pieces, then by those pieces: few are left to try.
        self.wild: dict[tuple[int, int], dict[tuple[str, str], dict[Segment, _Node]]] = {}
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
        alike = self.wild.setdefault((len(first), len(last)), {}).setdefault((first, last), {})
        return alike.setdefault(segment, child)

    def step(self, name: str) -> Iterator["_Node"]:
        if self.is_deep:
            yield self
        if name in self.literal:
            yield self.literal[name]
        for (first, last), by_ends in self.wild.items():
            if alike := by_ends.get((name[:first], name[len(name) - last :])):
                yield from (child for segment, child in alike.items() if _fits(segment, name))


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
        nodes = _closure(child for node in self.nodes for child in node.step(name))
        matched = min((number for node in nodes for number in node.ends), default=None)
        return Progress(nodes if matched is None else frozenset(), matched)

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
        self._start = Progress(_closure([top]) if self.values else frozenset())

    def along(self, path: str) -> Progress:
        progress = self._start
        for name in path.split("/")[1:]:
            if not progress.nodes:
                break
            if name:
                progress = progress.step(name)
        return progress

    def match(self, path: str) -> Value | None:
        matched = self.along(path).matched
        return None if matched is None else self.values[matched]
