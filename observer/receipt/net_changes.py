"""The net change that the touched files add up to. With a disk to look at, it is checked against that."""

import os
import stat
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

from fumehood.base.paths import ancestors, parent
from fumehood.base.spool import SortedSpool
from fumehood.observer.receipt.entries import Entry, Packed, PathMap
from fumehood.observer.receipt.touched import TYPE_NAMES, Touched

if TYPE_CHECKING:
    from fumehood.observer.events import NetChange


_UINT64 = (1 << 64) - 1


class Disk(Protocol):
    def status(self, path: str) -> os.stat_result | None:
        """None if nothing is there. Raises OSError if that cannot be told."""

    def names(self, folder: str) -> list[str]:
        """Empty for anything but a folder."""


class _Placed(NamedTuple):
    entry: Entry
    by: tuple[int, ...]  # with whoever moved a folder above it
    rule: str


class _Arrival(NamedTuple):
    path: str
    placed: _Placed
    status: os.stat_result | None
    earlier: _Placed | None  # what stood there at the start


def _type_of(status: os.stat_result) -> str:
    return TYPE_NAMES.get(stat.S_IFMT(status.st_mode), "other")


def _guess_type(entry: Entry) -> str:
    if entry.type:
        return entry.type
    while entry.replacer and not entry.type and entry.children is None:
        entry = entry.replacer
    return "folder" if entry.type == "folder" or (not entry.type and entry.children is not None) else "file"


def _differs(attribute: str, before: int | None, status: os.stat_result | None) -> bool:
    if before is None or status is None:
        return True
    if attribute == "mode":
        return stat.S_IMODE(status.st_mode) != before
    if attribute == "owner":
        return status.st_uid << 32 | status.st_gid != before
    return (status.st_ctime_ns if attribute == "extended" else status.st_mtime_ns) & _UINT64 != before


def _change(path: str, change: str, entry_type: str, placed: _Placed) -> "NetChange":
    by = sorted(set(placed.by))
    return {"path": path, "change": change, "type": entry_type, "by": by, "rule": placed.rule}


def _is_plain(path: str, entry: Entry) -> bool:
    """Whether its change can be told with no regard to other entries' changes."""
    return entry.origin == path or (entry.origin is None and entry.type is not None)


def _as_placed(origin: str, left: "_Placed | Entry | Packed") -> _Placed:
    entry = left.unpacked(origin) if isinstance(left, Packed) else left
    return entry if isinstance(entry, _Placed) else _Placed(entry, entry.by, entry.rule)


class _Reckoning:
    """It keeps only what has moved. All else, which may be millions of files, passes through."""

    def __init__(self, touched: Touched, disk: Disk | None) -> None:
        self._touched, self._disk = touched, disk
        # By the path at the start, until a change accounts for it.
        self._left = cast("PathMap[_Placed | Entry | Packed]", touched.departed.copy())
        self._origins: set[str] = set()  # of what has moved
        self._filled: set[str] = set()  # those of them where something else is now
        self.remade: set[str] = set()  # folders that now stand where another did

    def _walk(self, *, with_packed: bool) -> Iterator[tuple[str, _Placed]]:
        pending: list[tuple[str, Entry, _Placed | None]] = [("", self._touched.top, None)]
        while pending:
            path, entry, mover = pending.pop()
            if entry.shared and entry.shared.rule:
                entry.take_in(entry.shared, entry.shared.rule)
            placed = _Placed(entry, entry.by, entry.rule)
            if mover:
                placed = _Placed(entry, mover.by + entry.by, entry.rule or mover.rule)
            yield path, placed
            has_moved = entry.origin not in (None, path)
            for name, child in (entry.children or {}).items():
                if isinstance(child, Entry):
                    pending.append((f"{path}/{name}", child, placed if has_moved else None))
                elif with_packed:
                    yield (inner := f"{path}/{name}"), _as_placed(inner, child)

    def _follow_moves(self) -> list[tuple[str, _Placed]]:
        """Returns what has arrived somewhere, and is not plain."""
        arrived = []
        for path, placed in self._walk(with_packed=False):
            entry = placed.entry
            if entry.origin is not None and entry.origin != path:
                self._left[entry.origin] = placed
                self._origins.add(entry.origin)
                for name in (*(entry.children or ()), *(self._disk.names(path) if self._disk else ())):
                    self._touched.child(entry, name)
            if placed.rule and not _is_plain(path, entry):
                arrived.append((path, placed))
        return arrived

    def _look(self, path: str) -> tuple[bool, os.stat_result | None]:
        """Whether the path may exist, and its status if that is known."""
        try:
            status = self._disk.status(path) if self._disk else None
        except OSError:
            return True, None
        return self._disk is None or status is not None, status

    def _arrival(self, path: str, placed: _Placed) -> _Arrival | None:
        exists, status = self._look(path)
        if not exists:
            return None
        placed.entry.type = _type_of(status) if status else _guess_type(placed.entry)
        if path in self._origins:
            self._filled.add(path)
        earlier = _as_placed(path, left) if (left := self._left.pop(path)) else None
        return _Arrival(path, placed, status, earlier)

    def _of_arrival(self, arrival: _Arrival) -> "NetChange":
        path, placed, status, earlier = arrival
        origin, entry_type = placed.entry.origin, _guess_type(placed.entry)
        if origin is not None and origin not in self._filled:
            self._left.pop(origin)
            return {
                **_change(path, "renamed", entry_type, placed),
                "old_path": origin,
                "modified": "content" in _differences(placed.entry, status),
                "replaced": earlier is not None,
            }
        if earlier is None:
            return _change(path, "created", entry_type, placed)
        if entry_type != "folder" or _guess_type(earlier.entry) != "folder":
            return _change(path, "modified", entry_type, placed._replace(by=earlier.by + placed.by))
        self.remade.add(path)
        return _change(path, "metadata", entry_type, placed)

    def _in_place(self, path: str, placed: _Placed) -> "Iterator[NetChange]":
        _, status = self._look(path)
        entry_type = _type_of(status) if status else _guess_type(placed.entry)
        if "content" in (differences := _differences(placed.entry, status)):
            yield _change(path, "modified", entry_type, placed)
        elif differences:
            yield {**_change(path, "metadata", entry_type, placed), "attributes": sorted(differences)}

    def changes(self) -> "Iterator[NetChange]":
        others = {path: self._arrival(path, placed) for path, placed in self._follow_moves()}
        for path, placed in self._walk(with_packed=True):
            if placed.entry.origin == path:
                self._left.pop(path)
                yield from self._in_place(path, placed) if placed.rule else ()
            elif placed.rule and path not in others and (arrival := self._arrival(path, placed)):
                yield self._of_arrival(arrival)
        yield from map(self._of_arrival, filter(None, others.values()))
        for path, left in self._left.items():
            placed = _as_placed(path, left)
            yield _change(path, "deleted", _guess_type(placed.entry), placed)


def _differences(entry: Entry, status: os.stat_result | None) -> set[str]:
    before = entry.before or {}
    differing = {name for name, (_, was) in before.items() if _differs(name, was, status)}
    # Only a file's time shows a store through a mapping, so that time must not have been set as well.
    if entry.written or ("content" in before and "times" in before):
        differing.add("content")
    return differing


def every_change(touched: Touched, disk: Disk | None) -> "tuple[Iterator[NetChange], set[str]]":
    """Folders included; and, once those are read, the folders that now stand where another did."""
    reckoning = _Reckoning(touched, disk)
    return reckoning.changes(), reckoning.remade


class NetChanges:
    """Sorted by path. A folder that came, went or moved is listed only if nothing beneath it shows that."""

    def __init__(self, every: "Iterable[NetChange]", remade: set[str]) -> None:
        self._remade, self._holders = remade, set[str]()
        self._every = SortedSpool(map(self._note_holders, every), itemgetter("path"))
        self.most = len(self._every)  # that it can give

    def _note_holders(self, change: "NetChange") -> "NetChange":
        for path in (change["path"], change.get("old_path", "/")):
            if path != "/" and parent(path) not in self._holders:
                self._holders.update(ancestors(path))
        return change

    def _is_implied(self, change: "NetChange") -> bool:
        if (path := change["path"]) not in self._holders:
            return False
        is_folder = change["type"] == "folder" and change["change"] in ("created", "deleted", "renamed")
        is_shown = change.get("old_path", path) in self._holders
        return (is_folder or path in self._remade) and is_shown and not change.get("replaced")

    def __iter__(self) -> "Iterator[NetChange]":
        return filterfalse(self._is_implied, self._every)


def net_changes(touched: Touched, disk: Disk | None = None) -> "list[NetChange]":
    return list(NetChanges(*every_change(touched, disk)))
