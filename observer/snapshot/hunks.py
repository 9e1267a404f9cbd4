"""The lines that differ between two texts, in a unified diff's hunks."""

import io
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

_CONTEXT = 3
# difflib's time can grow with the square of this. Past it, the differing part is replaced as a whole.
_MOST_COMPARED = 20_000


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


def _differences(old: list[bytes], new: list[bytes]) -> list[tuple[int, int, int, int]]:
    head = _alike(old, new)
    tail = _alike(old[head:][::-1], new[head:][::-1])
    old_end, new_end = len(old) - tail, len(new) - tail
    if max(old_end, new_end) - head > _MOST_COMPARED:
        return [(head, old_end, head, new_end)]
    steps = SequenceMatcher(None, old[head:old_end], new[head:new_end]).get_opcodes()
    return [(a + head, b + head, c + head, d + head) for tag, a, b, c, d in steps if tag != "equal"]


def hunks(old_content: bytes, new_content: bytes) -> Iterator[Hunk]:
    old, new = io.BytesIO(old_content).readlines(), io.BytesIO(new_content).readlines()
    groups: list[list[tuple[int, int, int, int]]] = []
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
