"""Which git repository a path is part of, and what its index stages."""

import os
import struct
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress

from fumehood.base.paths import parent

# What git obeys, as against what it stores.
_SETTINGS = ("hooks", "config", "info")
_MARKS_OF_A_BARE_ONE = ("HEAD", "objects", "refs")
_EXTENDED, _NAME_LENGTH = 0x4000, 0xFFF

Staged = list[tuple[bytes, bytes, bytes, int]]  # path, mode, object id, flags


class Repositories:
    def __init__(self, changed: Container[str], roots: Iterable[str]) -> None:
        """`changed` paths count as present, so that a deleted repository is still known for one."""
        self._changed = changed
        # A worktree may lie inside its bare repository, and is no part of it.
        self._found = {root: root if self._is_one(root) else None for root in roots} | {"/": None}

    def around(self, path: str) -> str | None:
        """The innermost git folder at or above the path. A submodule's counts by itself."""
        unknown = []
        while path not in self._found:
            unknown.append(path)
            path = parent(path) or "/"
        found = self._found[path]
        for each in reversed(unknown):
            found = self._found[each] = each if self._is_one(each) else found
        return found

    def _is_one(self, path: str) -> bool:
        marks = (f"{path}/{name}" for name in _MARKS_OF_A_BARE_ONE)
        return path.endswith("/.git") or all(mark in self._changed or os.path.lexists(mark) for mark in marks)

    def storing(self, path: str) -> str | None:
        """As `around`, but None for hooks and config, on which no history rests."""
        found = self.around(path)
        return found if found and path[len(found) + 1 :].partition("/")[0] not in _SETTINGS else None


def context_of(repository: str, worktrees: Iterable[str]) -> Iterator[str]:
    """The files that give a repository's other files their meaning."""
    yield f"{repository}/packed-refs"
    for folder in (repository, *(f"{repository}/worktrees/{name}" for name in worktrees)):
        yield from (f"{folder}/HEAD", f"{folder}/index")


def staged_in(index: bytes) -> Staged | None:
    """Without the file times, which `git status` refreshes. None for a split index, or a damaged one."""
    # The file does not say whether its ids are SHA-1 or SHA-256. Only one reading fits.
    for id_size in (20, 32):
        with suppress(ValueError, IndexError, struct.error):
            return _read_index(index, id_size)
    return None


def _read_index(data: bytes, id_size: int) -> Staged:
    signature, version, count = struct.unpack_from(">4sII", data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("no index")
    entries, position, path = [], 12, b""
    for _ in range(count):
        start = position
        mode, object_id, flags = struct.unpack_from(f">24x4s12x{id_size}sH", data, start)
        position += 42 + id_size
        if flags & _EXTENDED:
            flags |= struct.unpack_from(">H", data, position)[0] << 16
            position += 2
        shared = b""
        if version == 4:
            dropped, position = _read_number(data, position)
            shared = path[: len(path) - dropped]
        end = data.index(b"\0", position)
        path = shared + data[position:end]
        if flags & _NAME_LENGTH != min(len(path), _NAME_LENGTH):
            raise ValueError("misread")
        position = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
        entries.append((path, mode, object_id, flags))
    while position < len(data) - id_size:
        extension, size = struct.unpack_from(">4sI", data, position)
        if extension == b"link":
            raise ValueError("split")
        position += 8 + size
    if position != len(data) - id_size:
        raise ValueError("misread")
    return entries


def _read_number(data: bytes, start: int) -> tuple[int, int]:
    number = -1
    for position in range(start, start + 4):
        number = (number + 1) << 7 | data[position] & 0x7F
        if data[position] < 0x80:
            return number, position + 1
    raise ValueError("misread")
