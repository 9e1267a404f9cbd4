"""Turns a set of globs into states that take one step for each byte, however many globs there are.

A state must remember each star and each `**` that the walk has passed, so their number decides the table's
size. Two things keep it small. `*token*` has matched as soon as `token` has been read. And patterns that end
alike share their ending, so `*secret*.json` and `*token*.json` leave one thing to remember. The table
therefore knows whether a glob matches, but may name another that ends alike: `Rules.decide` has the last
word on that.
"""

import os
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from fumehood.enforce.tables.automaton import State
from fumehood.policy.globs import ANY_DEPTH, Segment

MAX_POSITIONS = 1_500_000  # in all groups together, which bounds the time and memory that a refusal takes
_SLASH = ord("/")
_Rest = tuple[Segment, ...]


class Pattern(NamedTuple):
    beginning: bytes  # of a subject, up to a slash
    segments: _Rest
    number: int  # of several that match at one byte, the lowest decides
    verdicts: tuple[int, ...]  # none if it is here only to guard moves, and its last name is not read


class TooLargeError(Exception):
    pass


class _Position:
    """A place in a pattern. It waits for a byte, or marks the start of a name, or is the pattern's end."""

    __slots__ = ("byte", "ending", "is_deep", "is_star", "rest", "then")

    def __init__(self, byte: int | None = None, then: "Iterable[_Position]" = ()) -> None:
        self.byte, self.then = byte, tuple(then)
        self.is_star = False  # it goes on waiting until the name ends
        self.is_deep = False  # `then` comes back after each slash
        self.rest: _Rest = ()  # at the start of a name, what is left of the pattern
        self.ending: Pattern | None = None


_WAYPOINT = _Position()


def _before(text: bytes, then: list[_Position]) -> list[_Position]:
    for byte in reversed(text):
        then = [_Position(byte, then)]
    return then


class _Layout:
    """Lays each pattern out from its end, so that it can share that with an earlier one."""

    def __init__(self) -> None:
        self._names: dict[_Rest, list[_Position]] = {}
        self._stars: dict[tuple[Segment, _Rest, bool], list[_Position]] = {}

    def start(self, patterns: Iterable[Pattern]) -> list[_Position]:
        after: dict[bytes, list[_Position]] = {}
        for pattern in sorted(patterns, key=lambda pattern: (not pattern.verdicts, pattern.number)):
            then = [_Position()] if pattern.verdicts else []
            for position in then:
                position.ending = pattern
            for index in reversed(range(len(pattern.segments))):
                rest = pattern.segments[index:]
                then = self._names.get(rest) or self._names.setdefault(rest, self._name(rest, then))
            after.setdefault(pattern.beginning, []).extend(then)
        return [each for beginning, then in after.items() for each in _before(beginning, then)]

    def _name(self, rest: _Rest, then: list[_Position]) -> list[_Position]:
        segment, beneath = rest[0], rest[1:]
        mark = _Position()
        mark.rest = rest
        if segment == ANY_DEPTH:
            mark.is_deep, mark.then = True, tuple(then)
            return [mark]
        if not then:
            return [mark]
        is_waypoint = bool(beneath) and any(segment)
        then = [*then, _WAYPOINT] if is_waypoint else then
        pieces = (*segment[:-1], f"{segment[-1]}/")
        pieces = (pieces[0], *filter(None, pieces[1:]))
        if not beneath and pieces[-1] == "/" and any(segment):
            pieces = pieces[:-1]  # whatever follows in the name, it has matched
        for index in range(len(pieces) - 1, 0, -1):
            if (key := (pieces[index:], beneath, is_waypoint)) not in self._stars:
                self._stars[key] = _before(os.fsencode(pieces[index]), then)
                self._stars[key][0].is_star = True
            then = self._stars[key]
        return [mark, *_before(os.fsencode(pieces[0]), then)]


class _Group:
    """Positions that move together. Equal groups are one object, so what follows is worked out once."""

    __slots__ = ("again", "moves", "positions", "rests")

    def __init__(self, positions: frozenset[_Position]) -> None:
        self.positions = positions
        self.moves: dict[int, _Place | Pattern] | None = None
        self.again: _Place | None = None  # for a group of `**`: what each name starts with
        self.rests: frozenset[_Rest] | None = None


class _Place(NamedTuple):
    """Where the walk may be in all patterns."""

    stars: _Group
    deep: _Group
    waiting: tuple[_Group, ...]  # the other positions, by the byte at which they set out, oldest first


class GlobAutomaton:
    def __init__(self, patterns: Iterable[Pattern], *, guards_moves: bool, most_states: int) -> None:
        self.states: list[State] = []
        self._guards_moves, self._most_states = guards_moves, most_states
        self._groups: dict[frozenset[_Position], _Group] = {}
        self._unions: dict[tuple[_Group, _Group], _Group] = {}
        self._positions = 0
        self._none = self._group(frozenset())
        self._nowhere = _Place(self._none, self._none, ())
        self._known: dict[_Place | int, State] = {}
        self._places: dict[State | None, _Place] = {None: self._nowhere}  # an ending has none
        self._pending: deque[State] = deque()
        self._connected: set[State | None] = {None}
        self._outlooks: dict[tuple[_Group, frozenset[_Rest]], int] = {(self._none, frozenset()): 0}
        first = self._sorted(_Layout().start(patterns))
        self.start = self._joined(first, None)
        while self._pending:
            self._connect(self._pending.popleft())

    def _group(self, positions: frozenset[_Position]) -> _Group:
        self._positions += len(positions)
        if self._positions > MAX_POSITIONS:
            raise TooLargeError
        return self._groups.get(positions) or self._groups.setdefault(positions, _Group(positions))

    def _union(self, one: _Group, other: _Group) -> _Group:
        if one is self._none or other is self._none:
            return other if one is self._none else one
        if (one, other) not in self._unions:
            self._unions[one, other] = self._group(one.positions | other.positions)
        return self._unions[one, other]

    def _sorted(self, positions: list[_Position]) -> _Place | Pattern:
        if endings := [each.ending for each in positions if each.ending]:
            return min(endings, key=lambda each: each.number)
        stars = frozenset([each for each in positions if each.is_star])
        deep = frozenset([each for each in positions if each.is_deep])
        others = frozenset(positions).difference(stars, deep)
        return _Place(self._group(stars), self._group(deep), (self._group(others),) if others else ())

    def _moves(self, group: _Group) -> dict[int, _Place | Pattern]:
        if group.moves is None:
            reached: dict[int, list[_Position]] = {}
            for position in group.positions:
                if position.byte is not None:
                    reached.setdefault(position.byte, []).extend(position.then)
            group.moves = {byte: self._sorted(reached[byte]) for byte in sorted(reached)}
        return group.moves

    def _again(self, deep: _Group) -> _Place:
        if deep.again is None:
            found = [following for each in deep.positions for following in each.then]
            for position in found:  # which grows, where one ** follows another
                found += position.then if position.is_deep else ()
            again = self._sorted([*deep.positions, *found])
            assert isinstance(again, _Place), "no pattern ends in **"
            deep.again = again
        return deep.again

    def _rests(self, group: _Group) -> frozenset[_Rest]:
        if group.rests is None:
            group.rests = frozenset([each.rest for each in group.positions if each.rest])
        return group.rests

    def _state(self, key: _Place | int) -> State:
        if (state := self._known.get(key)) is None:
            if len(self.states) >= self._most_states:
                raise TooLargeError
            self.states.append(state := self._known.setdefault(key, State()))
            if not isinstance(key, int):
                self._places[state] = key
                self._pending.append(state)
        return state

    def _at(self, place: _Place) -> State | None:
        return None if place == self._nowhere else self._state(place)

    def _joined(self, reached: _Place | Pattern, state: State | None) -> State | None:
        """The state that has `reached` beside all that `state` has."""
        if isinstance(reached, Pattern):
            (ending := self._state(reached.number)).verdicts = reached.verdicts
            return ending
        if (place := self._places.get(state)) is None:
            return state
        stars = self._union(reached.stars, place.stars)
        return self._at(_Place(stars, place.deep, reached.waiting + place.waiting))

    def _after_slash(self, place: _Place) -> State | None:
        stars, deep, named = self._none, place.deep, self._none
        for group in (*place.waiting, place.stars):
            reached = self._moves(group).get(_SLASH, self._nowhere)
            if isinstance(reached, Pattern):
                return self._joined(reached, None)
            stars, deep = self._union(stars, reached.stars), self._union(deep, reached.deep)
            named = self._union(named, reached.waiting[0]) if reached.waiting else named
        again = self._again(deep)
        waiting = again.waiting if named is self._none else (named, *again.waiting)
        state = self._at(_Place(self._union(stars, again.stars), again.deep, waiting))
        if state and self._guards_moves:
            state.is_guarded = _WAYPOINT in named.positions
            rests = self._rests(named).difference(*map(self._rests, again.waiting))
            state.outlook = self._outlooks.setdefault((again.deep, rests), len(self._outlooks))
        return state

    def _connect(self, wanted: State) -> None:
        """A state moves as the one without its oldest group does, but for the bytes that this waits for."""
        chain: list[tuple[State, State | None]] = []
        state: State | None = wanted
        while state and state not in self._connected:
            stars, deep, waiting = self._places[state]
            simpler = self._at(_Place(stars, deep, waiting[1:])) if waiting else None
            chain.append((state, simpler))
            state = simpler
        for state, simpler in reversed(chain):
            self._connected.add(state)
            place = self._places[state]
            if simpler:
                state.moves, state.otherwise = simpler.moves.copy(), simpler.otherwise
            elif not place.waiting:
                state.moves[_SLASH], state.otherwise = self._after_slash(place), state
            for byte, reached in self._moves(place.waiting[0] if place.waiting else place.stars).items():
                state.moves[byte] = (
                    self._after_slash(place)
                    if byte == _SLASH
                    else self._joined(reached, state.moves.get(byte, state.otherwise))
                )
