"""States that read a subject's bytes, and their packing into cells: see `struct cell` in events.h."""

import os
from collections.abc import Sequence

from fumehood.linux.mount_table import Location
from fumehood.probes import layout

_BYTE_VALUES = 256
NO_VERDICTS = (0, 0, 0, 0)


class State:
    __slots__ = ("moves", "number", "otherwise", "outlook", "pinned", "verdicts")

    def __init__(self) -> None:
        self.moves: dict[int, State | None] = {}  # None ends the walk
        self.otherwise: State | None = None
        self.verdicts: tuple[int, ...] = NO_VERDICTS
        self.pinned = False
        self.outlook = 0
        self.number = 0


def subject_of(location: Location) -> bytes:
    """With a slash at the end, so that a rule for `app` does not cover `app-old`."""
    device = location.device.to_bytes(layout.DEVICE_BYTES, "little")
    return device + os.fsencode(location.path.rstrip("/")) + b"/"


def pack(states: Sequence[State], glob_starts: Sequence[State | None]) -> bytes:
    """The first of the states is where the walk over path rules starts."""
    taken: set[int] = set()
    number = layout.STATE_START - 1
    for state in states:
        number += 1
        while not taken.isdisjoint([number + byte for byte in state.moves]):
            number += 1
        state.number = number
        taken.update(number + byte for byte in state.moves)

    def number_of(state: State | None) -> int:
        return state.number if state else 0

    moves = {
        state.number + byte: (state.number, number_of(following))
        for state in states
        for byte, following in state.moves.items()
    }
    answers = {
        state.number: (*state.verdicts, state.pinned, number_of(state.otherwise), state.outlook)
        for state in states
    }
    no_move, no_answer = (0, 0), (*NO_VERDICTS, 0, 0, 0)
    answers[0] = (*map(number_of, glob_starts), *no_answer)[: len(no_answer)]
    return b"".join(
        layout.CELL.pack(*moves.get(slot, no_move), *answers.get(slot, no_answer))
        for slot in range(number + _BYTE_VALUES)
    )
