"""What a session did to one file, in a form that can change and in one that takes little memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

_T = TypeVar("_T")

# A log that a build appends to can have a million writers. The latest are kept.
MAX_ACTORS = 1000


class Entry:
    __slots__ = (
        "before",
        "by",
        "children",
        "is_old",
        "origin",
        "replacer",
        "rule",
        "shared",
        "type",
        "written",
    )

    def __init__(self, origin: str | None, entry_type: str | None = None) -> None:
        self.origin = origin  # its path at the start; None if it is new
        self.is_old = origin is not None  # true too of a new hard link to a file from before the start
        self.type = entry_type
        self.by: tuple[int, ...] = ()
        self.rule = ""
        self.written = False
        # For each attribute that a call aimed at: the call's place in time, and the value until then, if
        # known. A mapping is "content".
        self.before: dict[str, tuple[int, int | None]] | None = None
        self.children: dict[str, Entry | Packed] | None = None
        self.replacer: Entry | None = None  # what was renamed over it, and so is a folder if this was
        self.shared: Entry | None = None  # what was done under any of the names that the session linked

    def credit(self, actor: int, rule: str) -> None:
        if actor and actor not in (by := self.by):
            self.by = (*by[1 - MAX_ACTORS :], actor) if by else (actor,)
        self.rule = rule

    def inherit(self, other: Entry) -> None:
        self.by = tuple(dict.fromkeys(other.by + self.by))[-MAX_ACTORS:]

    def take_in(self, other: Entry, rule: str) -> None:
        """What was done to a file under another name has been done to it under this one."""
        self.written |= other.written
        if other.before and self.is_old:
            calls = sorted(
                (*other.before.items(), *(self.before or {}).items()), key=lambda each: -each[1][0]
            )
            self.before = dict(calls)
        self.inherit(other)
        self.rule = self.rule or rule

    def packed(self) -> Packed | None:
        """None for a folder, and for a file that is tied to another entry."""
        if self.children is not None or self.replacer or self.shared:
            return None
        before = tuple(self.before.items()) if self.before else ()
        return Packed(self.is_old, self.type, self.by, self.rule, self.written, before)


class Packed(NamedTuple):
    """An entry without its path, so that all the files which were treated alike can share one."""

    is_old: bool
    type: str | None
    by: tuple[int, ...]
    rule: str
    written: bool
    before: tuple[tuple[str, tuple[int, int | None]], ...]

    def unpacked(self, origin: str) -> Entry:
        """`origin` counts only if the file is old."""
        entry = Entry(origin if self.is_old else None, self.type)
        entry.by, entry.rule, entry.written = self.by, self.rule, self.written
        entry.before = dict(self.before) or None
        return entry


class PathMap(Generic[_T]):
    """A mapping from paths, which stores each folder's path only once."""

    def __init__(self) -> None:
        self._folders: dict[str, dict[str, _T]] = {}

    def __contains__(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return name in self._folders.get(folder, ())

    def __setitem__(self, path: str, value: _T) -> None:
        folder, _, name = path.rpartition("/")
        self._folders.setdefault(folder, {})[name] = value

    def get(self, path: str) -> _T | None:
        folder, _, name = path.rpartition("/")
        return names.get(name) if (names := self._folders.get(folder)) else None

    def pop(self, path: str) -> _T | None:
        folder, _, name = path.rpartition("/")
        return names.pop(name, None) if (names := self._folders.get(folder)) else None

    def items(self) -> Iterator[tuple[str, _T]]:
        for folder, names in self._folders.items():
            yield from ((f"{folder}/{name}", value) for name, value in names.items())

    def copy(self) -> PathMap[_T]:
        copy = PathMap[_T]()
        copy._folders = {folder: names.copy() for folder, names in self._folders.items()}
        return copy
