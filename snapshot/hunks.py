"""The lines that differ between two texts, in a unified diff's hunks."""

import io
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

_CONTEXT = 3
# difflib's time can grow with the square of this. Past it, the differing part is replaced as a whole.
_MOST_COMPARED = 20_000
# Longer parts are first split at the lines that each side has once, and their pieces again, this many times.
_SHORT, _MOST_SPLITS = 2_000, 4

_Difference = tuple[int, int, int, int]  # the start and the end of the old lines, then of the new


class Hunk(NamedTuple):
    old_start: int  # counted from one; for no lines, the line before
    old_count: int
    new_start: int
    new_count: int
    lines: list[bytes]  # each begins with " ", "-" or "+"; a file's last may lack its newline


def is_binary(content: bytes) -> bool:
    return b"\0" in content


def _alike(old: list[bytes], new: list[bytes]) -> int:
    return next(
        (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new))
    )


def _anchors(old: list[bytes], new: list[bytes]) -> list[tuple[int, int]]:
    """The places of the most lines that occur once on each side, and in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: place for place, line in enumerate(new) if in_new[line] == in_old[line] == 1}
    pairs = [(place, places[line]) for place, line in enumerate(old) if line in places]
    # For each length, the rising run that ends lowest; and for each pair, the one before it in its run.
    ends: list[int] = []
    earlier: list[int] = []
    for number, (_, place) in enumerate(pairs):
        length = bisect_left(ends, place, key=lambda end: pairs[end][1])
        earlier.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [number]
    run, number = [], ends[-1] if ends else -1
    while number >= 0:
        run.append(pairs[number])
        number = earlier[number]
    return run[::-1]


def _differences(
    old: list[bytes], new: list[bytes], old_at: int = 0, new_at: int = 0, splits: int = 0
) -> Iterator[_Difference]:
    if old == new:
        return
    head = _alike(old, new)
    tail = _alike(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    old_at, new_at, length = old_at + head, new_at + head, max(len(old), len(new))
    if length > _SHORT and splits < _MOST_SPLITS and (anchors := _anchors(old, new)):
        a = c = 0
        for b, d in (*anchors, (len(old), len(new))):
            yield from _differences(old[a:b], new[c:d], old_at + a, new_at + c, splits + 1)
            a, c = b + 1, d + 1
    elif length > _MOST_COMPARED:
        yield old_at, old_at + len(old), new_at, new_at + len(new)
    else:
        for tag, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes():
            if tag != "equal":
                yield old_at + a, old_at + b, new_at + c, new_at + d


def hunks(old_content: bytes, new_content: bytes) -> Iterator[Hunk]:
    old, new = io.BytesIO(old_content).readlines(), io.BytesIO(new_content).readlines()
    groups: list[list[_Difference]] = []
    for difference in _differences(old, new):
        if not groups or difference[0] - groups[-1][-1][1] > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(difference)
    for group in groups:
        start = position = max(0, group[0][0] - _CONTEXT)
        new_start, end = group[0][2] - (group[0][0] - start), min(len(old), group[-1][1] + _CONTEXT)
        lines = []
        for removed, removed_end, added, added_end in group:
            lines += [b" " + line for line in old[position:removed]]
            lines += [b"-" + line for line in old[removed:removed_end]]
            lines += [b"+" + line for line in new[added:added_end]]
            position = removed_end
        lines += [b" " + line for line in old[position:end]]
        old_count, new_count = end - start, group[-1][3] + end - position - new_start
        yield Hunk(start + bool(old_count), old_count, new_start + bool(new_count), new_count, lines)
