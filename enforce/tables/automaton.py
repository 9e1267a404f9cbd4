"""States that read a subject's bytes, and their packing into cells: see `struct cell` in events.h."""

import os
import struct
from collections.abc import Sequence

from fumehood.linux.mount_table import Location
from fumehood.probes import layout

_BYTE_VALUES = 256
NO_VERDICTS = (0, 0, 0, 0)
# The two halves of a cell.
_MOVE, _ANSWERS = struct.Struct("<II"), struct.Struct("<4IIII")


class State:
    __slots__ = (
        "is_guarded",
        "is_listable",
        "moves",
        "next_start",
        "number",
        "otherwise",
        "outlook",
        "verdicts",
    )

    def __init__(self) -> None:
        self.moves: dict[int, State | None] = {}  # None ends the walk
        self.otherwise: State | None = None
        self.verdicts: tuple[int, ...] = NO_VERDICTS
        self.is_guarded = self.is_listable = False
        self.outlook = 0
        self.next_start: State | None = None  # in a start, which has no outlook: that of the next pass
        self.number = 0


def subject_of(location: Location) -> bytes:
    """With a slash at the end, so that a rule for `app` does not cover `app-old`."""
    device = location.device.to_bytes(layout.DEVICE_BYTES, "little")
    return device + os.fsencode(location.path.rstrip("/")) + b"/"


def pack(states: Sequence[State], glob_starts: Sequence[State | None], free_names: int) -> bytes:
    """The first of the states is where the walk over path rules starts."""
    shapes: dict[bytes, int] = {}  # a bit for each byte that a state moves on
    taken = 0  # a bit for each cell from `number` on that holds a move
    number = layout.STATE_START - 1
    for state in states:
        if (moved_on := bytes(state.moves)) not in shapes:
            shapes[moved_on] = sum(1 << byte for byte in moved_on)
        shape, step = shapes[moved_on], 1
        while taken >> step & shape:
            step += 1
        state.number = number = number + step
        taken = taken >> step | shape

    table = bytearray((number + _BYTE_VALUES) * layout.CELL.size)
    size, put_move, put_answers = layout.CELL.size, _MOVE.pack_into, _ANSWERS.pack_into
    starts = [state.number if state else 0 for state in glob_starts]
    struct.pack_into("<IIQ", table, _MOVE.size, *starts, free_names)
    for state in states:
        number, otherwise = state.number, state.otherwise.number if state.otherwise else 0
        marks = layout.MARK_GUARDED * state.is_guarded | layout.MARK_LISTABLE * state.is_listable
        outlook = state.next_start.number if state.next_start else state.outlook
        put_answers(table, number * size + _MOVE.size, *state.verdicts, marks, otherwise, outlook)
        for byte, following in state.moves.items():
            put_move(table, (number + byte) * size, number, following.number if following else 0)
    return bytes(table)
