"""Turns a set of globs into states that take one step for each byte, however many globs there are."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.enforce.tables.automaton import State
from fumehood.policy.globs import ANY_DEPTH, Segment

MAX_STATES = 60_000
_SLASH = ord("/")


class Pattern(NamedTuple):
    beginning: bytes  # of a subject, up to a slash
    segments: tuple[Segment, ...]
    number: int  # of several that match at one name, the lowest decides
    verdicts: tuple[int, ...]


class _Position:
    """A place in one or more patterns that begin alike."""

    __slots__ = ("deep", "ending", "following", "is_deep", "is_star", "is_waypoint", "rests", "star")

    def __init__(self, *, is_star: bool = False, is_deep: bool = False) -> None:
        self.is_star, self.is_deep, self.is_waypoint = is_star, is_deep, False
        self.following: dict[int, _Position] = {}
        self.star: _Position | None = None
        self.deep: _Position | None = None
        self.ending: Pattern | None = None
        self.rests: set[tuple[Segment, ...]] = set()

    def after(self, text: bytes) -> "_Position":
        position = self
        for byte in text:
            position = position.following.get(byte) or position.following.setdefault(byte, _Position())
        return position

    def after_segment(self, segment: Segment) -> "_Position":
        if segment == ANY_DEPTH:
            self.deep = self.deep or _Position(is_deep=True)
            return self.deep
        position = self.after(os.fsencode(segment[0]))
        for piece in segment[1:]:
            position.star = position.star or _Position(is_star=True)
            position = position.star.after(os.fsencode(piece))
        position = position.after(b"/")
        position.is_waypoint = any(segment)
        return position


def _lay_out(patterns: Iterable[Pattern]) -> _Position:
    top = _Position()
    for pattern in sorted(patterns, key=lambda pattern: pattern.number):
        position = top.after(pattern.beginning)
        for index, segment in enumerate(pattern.segments):
            position.rests.add(pattern.segments[index:])
            position = position.after_segment(segment)
            if position.is_deep:
                position.rests.add(pattern.segments[index:])
        position.ending = position.ending or pattern
    return top


# Where the walk may be, and the `**` that it has passed: each of those comes back at the next slash.
_Key = tuple[frozenset[_Position], frozenset[_Position]]


def _closure(positions: Iterable[_Position], passed: frozenset[_Position]) -> _Key:
    found: set[_Position] = set()
    pending = list(positions)
    while pending:
        found.add(position := pending.pop())
        pending += filter(None, (position.star, position.deep))
    return frozenset(found), passed.union(each for each in found if each.is_deep)


class GlobAutomaton:
    def __init__(self, patterns: Iterable[Pattern], *, guards_moves: bool) -> None:
        self.states: list[State] = []
        self._guards_moves = guards_moves
        self._known: dict[_Key | int, State] = {}
        self._pending: list[tuple[State, _Key]] = []
        self._outlooks: dict[frozenset[tuple[Segment, ...]], int] = {frozenset(): 0}
        top = _lay_out(patterns)
        self.start = self._state_for([top], frozenset()) if top.following else None
        while self._pending:
            self._connect(*self._pending.pop())

    def _state_for(self, positions: Iterable[_Position], passed: frozenset[_Position]) -> State | None:
        key = _closure(positions, passed)
        if not any(key):
            return None
        ending = min(
            filter(None, (each.ending for each in key[0])), key=lambda each: each.number, default=None
        )
        if state := self._known.get(ending.number if ending else key):
            return state
        if len(self.states) >= MAX_STATES:
            raise FumehoodError(
                f"the globs are too intricate together: they take more than {MAX_STATES:,} states",
                "Use fewer patterns that have ** twice, or several stars in one name.",
            )
        state = self._known[ending.number if ending else key] = State()
        self.states.append(state)
        if ending:
            state.verdicts = ending.verdicts
        else:
            self._pending.append((state, key))
        return state

    def _connect(self, state: State, key: _Key) -> None:
        positions, passed = key
        stars = [each for each in positions if each.is_star]
        targets: dict[int, list[_Position]] = {_SLASH: []} if stars or passed else {}
        for position in positions:
            for byte, following in position.following.items():
                targets.setdefault(byte, []).append(following)
        for byte, reached in targets.items():
            state.moves[byte] = self._state_for([*reached, *(passed if byte == _SLASH else stars)], passed)
        state.otherwise = self._state_for(stars, passed)
        if self._guards_moves:
            state.is_guarded = any(each.is_waypoint for each in positions)
            rests = frozenset[tuple[Segment, ...]]().union(*(each.rests for each in positions))
            state.outlook = self._outlooks.setdefault(rests, len(self._outlooks))
