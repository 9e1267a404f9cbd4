"""Divides a set of globs among several passes over a path, if one pass would take a large table.

Each thing that a pass must remember can double its states, so two small passes replace one huge one.
"""

from contextlib import suppress
from itertools import pairwise

from fumehood.base.errors import FumehoodError
from fumehood.enforce.tables.automaton import State
from fumehood.enforce.tables.glob_automaton import GlobAutomaton, Pattern, TooLargeError
from fumehood.policy.globs import Segment
from fumehood.probes.layout import MAX_GLOB_PASSES

MAX_STATES = 60_000
ONE_PASS_STATES = 2_000
ENDINGS_A_PASS = 3


def _ending(pattern: Pattern) -> Segment:
    """What the last name still needs once some text and a star are behind, as `.json` in `*key*.json`."""
    pieces = pattern.segments[-1] if pattern.segments else ()
    first = next((index for index, piece in enumerate(pieces) if piece), len(pieces))
    return rest if any(rest := pieces[first + 1 :]) else ()


def _divided(patterns: list[Pattern]) -> list[list[Pattern]]:
    """The first pass reads the patterns that name folders, and guards moves for all."""
    with_folders, plain = [], []
    by_ending: dict[Segment, list[Pattern]] = {}
    for pattern in patterns:
        if ending := _ending(pattern):
            by_ending.setdefault(ending, []).append(pattern)
        elif any(pattern.segments[:-1]):
            with_folders.append(pattern)
        else:
            plain.append(pattern)
    count = min(-(-len(by_ending) // ENDINGS_A_PASS), MAX_GLOB_PASSES - 2)
    alike = list(by_ending.values())
    others = [plain, *([each for some in alike[index::count] for each in some] for index in range(count))]
    guards = [each._replace(verdicts=()) for some in others for each in some if each.segments]
    return [with_folders + guards, *filter(None, others)]


def glob_states(patterns: list[Pattern], *, guards_moves: bool) -> tuple[State | None, list[State]]:
    """Where the first pass starts, and the states of all."""
    with suppress(TooLargeError):
        whole = GlobAutomaton(patterns, guards_moves=guards_moves, most_states=ONE_PASS_STATES)
        return whole.start, whole.states
    starts: list[State] = []
    states: list[State] = []
    for index, some in enumerate(_divided(patterns)):
        try:
            part = GlobAutomaton(
                some, guards_moves=guards_moves and not index, most_states=MAX_STATES - len(states)
            )
        except TooLargeError:
            raise FumehoodError(
                f"the globs are too intricate together: they take more than {MAX_STATES:,} states",
                "Use fewer patterns that have ** twice, or several stars in one name.",
            ) from None
        starts += filter(None, [part.start])
        states += part.states
    for start, following in pairwise(starts):
        start.next_start = following
    return starts[0], states
