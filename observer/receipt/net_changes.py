"""The net change that the touched files add up to. With a disk to look at, it is checked against that."""

import os
import stat
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, Protocol

from fumehood.base.paths import ancestors
from fumehood.observer.receipt.touched import TYPE_NAMES, Entry, Touched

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


class _Reckoning:
    def __init__(self, touched: Touched, disk: Disk | None) -> None:
        self._touched = touched
        self._disk = disk
        self._arrived: dict[str, _Placed] = {}
        self._stayed: dict[str, _Placed] = {}
        # By the path at the start.
        self._left = {path: _Placed(entry, entry.by, entry.rule) for path, entry in touched.departed.items()}
        self._walk()

    def _walk(self) -> None:
        pending: list[tuple[str, Entry, _Placed | None]] = [("", self._touched.top, None)]
        while pending:
            path, entry, mover = pending.pop()
            if entry.shared and entry.shared.rule:
                entry.take_in(entry.shared, entry.shared.rule)
            placed = _Placed(entry, entry.by, entry.rule)
            if mover:
                placed = _Placed(entry, mover.by + entry.by, entry.rule or mover.rule)
            has_moved = entry.origin not in (None, path)
            if has_moved and entry.origin is not None:
                self._left[entry.origin] = placed
                for name in self._disk.names(path) if self._disk else ():
                    self._touched.child(entry, name)
            elif entry.origin == path:
                self._left.pop(path, None)
            if placed.rule:
                (self._stayed if entry.origin == path else self._arrived)[path] = placed
            for name, child in (entry.children or {}).items():
                pending.append((f"{path}/{name}", child, placed if has_moved else None))

    def _look(self, path: str) -> tuple[bool, os.stat_result | None]:
        """Whether the path may exist, and its status if that is known."""
        try:
            status = self._disk.status(path) if self._disk else None
        except OSError:
            return True, None
        return self._disk is None or status is not None, status

    def changes(self, remade: set[str]) -> "Iterator[NetChange]":
        """Adds to `remade` each folder that now stands where another did."""
        present: dict[str, bool] = {}  # and whether its content changed
        for path, placed in self._arrived.items():
            exists, status = self._look(path)
            if exists:
                placed.entry.type = _type_of(status) if status else _guess_type(placed.entry)
                present[path] = "content" in _differences(placed.entry, status)
        accounted = set(present)
        for path, is_modified in present.items():
            placed, earlier = self._arrived[path], self._left.get(path)
            origin, entry_type = placed.entry.origin, _guess_type(placed.entry)
            if origin is not None and origin not in present:
                accounted.add(origin)
                renamed = _change(path, "renamed", entry_type, placed)
                yield {
                    **renamed,
                    "old_path": origin,
                    "modified": is_modified,
                    "replaced": earlier is not None,
                }
            elif earlier is None:
                yield _change(path, "created", entry_type, placed)
            elif entry_type != "folder" or _guess_type(earlier.entry) != "folder":
                yield _change(path, "modified", entry_type, placed._replace(by=earlier.by + placed.by))
            else:
                remade.add(path)
                yield _change(path, "metadata", entry_type, placed)
        for path, placed in self._left.items():
            if path not in accounted:
                yield _change(path, "deleted", _guess_type(placed.entry), placed)
        for path, placed in self._stayed.items():
            _, status = self._look(path)
            entry_type = _type_of(status) if status else _guess_type(placed.entry)
            if "content" in (differences := _differences(placed.entry, status)):
                yield _change(path, "modified", entry_type, placed)
            elif differences:
                yield {**_change(path, "metadata", entry_type, placed), "attributes": sorted(differences)}


def _differences(entry: Entry, status: os.stat_result | None) -> set[str]:
    before = entry.before or {}
    differing = {name for name, (_, was) in before.items() if _differs(name, was, status)}
    # Only a file's time shows a store through a mapping, so that time must not have been set as well.
    if entry.written or ("content" in before and "times" in before):
        differing.add("content")
    return differing


def every_change(touched: Touched, disk: Disk | None) -> "tuple[list[NetChange], set[str]]":
    """Folders included; and the folders that now stand where another did."""
    remade: set[str] = set()
    return list(_Reckoning(touched, disk).changes(remade)), remade


def without_implied(changes: "list[NetChange]", remade: set[str]) -> "list[NetChange]":
    """Sorted by path. A folder that came, went or moved is listed only if nothing beneath it shows that."""
    holders: set[str] = set()
    for change in changes:
        for path in (change["path"], change.get("old_path", "/")):
            for folder in ancestors(path):
                if folder in holders:
                    break
                holders.add(folder)

    def is_implied(change: "NetChange") -> bool:
        path = change["path"]
        is_folder = change["type"] == "folder" and change["change"] in ("created", "deleted", "renamed")
        is_shown = path in holders and change.get("old_path", path) in holders
        return (is_folder or path in remade) and is_shown and not change.get("replaced")

    return sorted((change for change in changes if not is_implied(change)), key=lambda change: change["path"])


def net_changes(touched: Touched, disk: Disk | None = None) -> "list[NetChange]":
    return without_implied(*every_change(touched, disk))
