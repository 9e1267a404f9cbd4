"""A model of the files that a session touched: where each is now, and where it was at the start.

Memory grows with the files that still matter: by little more than its name for each, once it is packed.
One that was made and removed again leaves nothing.
"""

from __future__ import annotations

import stat
from collections.abc import Callable
from typing import TYPE_CHECKING

from fumehood.base.paths import lineage
from fumehood.observer.receipt.entries import Entry, Packed, PathMap

if TYPE_CHECKING:
    from fumehood.observer.events import FileEvent


TYPE_NAMES = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "symlink"}  # all else is "other"
_MOST_UNPACKED = 16_384


class Touched:
    def __init__(self) -> None:
        self.top = Entry("")
        # What stood at each path at the start and has left it, if only for a while.
        self.departed = PathMap[Entry | Packed]()
        # By its path at the start: a file that may have stood there, and was then replaced unseen.
        self.maybe_replaced: dict[str, Entry] = {}
        # By inode: what was done to files from before the start, which have names that no event gave.
        self.by_inode: dict[int, Entry] = {}
        self.former_names: dict[str, int] = {}  # as events gave them for unlinked files, with the inode
        self._clock = 0  # orders the calls on a file that has several names
        self._folders: dict[str, Entry] = {}
        # What `pack` is to look at: names with their folders, and the origins of what was removed.
        self._placed: list[tuple[Entry, str]] = []
        self._removed: list[str] = []

    def pack(self, most_unpacked: int = _MOST_UNPACKED) -> None:
        """Call it between events, since it replaces entries."""
        if len(self._placed) + len(self._removed) <= most_unpacked:
            return
        alike: dict[Packed, Packed] = {}
        for folder, name in self._placed:
            entry = folder.children.get(name) if folder.children else None
            if isinstance(entry, Entry) and self._is_implied(entry, folder, name):
                assert folder.children
                if packed := entry.packed():
                    folder.children[name] = alike.setdefault(packed, packed)
        for origin in self._removed:
            if isinstance(entry := self.departed.get(origin), Entry) and (packed := entry.packed()):
                self.departed[origin] = alike.setdefault(packed, packed)
        self._placed, self._removed, self._folders = [], [], {}

    def _is_implied(self, entry: Entry, folder: Entry, name: str) -> bool:
        """Whether its place tells where it came from, and no other entry can refer to it."""
        if entry.origin is None:
            return entry.type is not None
        return entry.origin == f"{folder.origin}/{name}" and entry.origin not in self.departed

    def add(self, event: FileEvent) -> None:
        self.pack()
        path, by, rule = event["path"], event["by"], event["rule"]
        if event["kind"] == "create":
            self.create(path, by, rule, event["type"])
        elif event["kind"] == "delete":
            self.delete(path, by, rule, event["type"])
        elif event["kind"] == "link":
            self.link(event["old_path"], path, by, rule)
        elif event["kind"] == "rename":
            self.rename(
                event["old_path"], path, by, rule, event.get("replaced"), event.get("exchange", False)
            )
        elif event["kind"] != "open":
            entries = self._changed_in_place(
                path, event.get("inode"), is_unlinked=event.get("unlinked", False)
            )
            if event["kind"] == "write":
                self._write(entries, by, rule)
            else:
                what = event.get("what", "content") if event["kind"] == "attr" else "content"
                self._aim(entries, by, rule, what, int(event["was"]) if "was" in event else None)

    def child(self, folder: Entry, name: str) -> Entry:
        """A name that the session has not touched yet still holds what it held at the start."""
        if folder.children is None:
            folder.children = {}
        entry = folder.children.get(name)
        if isinstance(entry, Entry):
            return entry
        origin = f"{folder.origin}/{name}"
        if entry:
            entry = entry.unpacked(origin)
        else:
            entry = Entry(None if folder.origin is None or origin in self.departed else origin)
        folder.children[name] = entry
        self._placed.append((folder, name))
        return entry

    def _departed(self, origin: str) -> Entry | None:
        if isinstance(entry := self.departed.get(origin), Packed):
            entry = self.departed[origin] = entry.unpacked(origin)
            self._removed.append(origin)
        return entry

    def _find(self, path: str) -> tuple[Entry, bool]:
        """The entry of a path, or else of the nearest folder above it that has one. Nothing is added."""
        entry = self.top
        for name in path.split("/")[1:]:
            if (following := (entry.children or {}).get(name)) is None:
                return entry, False
            if isinstance(following, Packed):
                following = following.unpacked(f"{entry.origin}/{name}")
            entry = following
        return entry, True

    def is_new(self, path: str) -> bool:
        """Whether the session made it, and nothing stood there at the start."""
        entry, is_exact = self._find(path)
        return is_exact and not (entry.is_old or path in self.departed or path in self.maybe_replaced)

    def is_unchanged(self, path: str) -> bool:
        """Whether it still holds what it did at the start."""
        entry, is_exact = self._find(path)
        if not is_exact:
            return entry.origin is not None and path.startswith(f"{entry.origin}/")
        return entry.origin == path and not entry.written and "content" not in (entry.before or ())

    def _place(self, path: str) -> tuple[Entry, dict[str, Entry | Packed], str]:
        """The folder that holds a path, that folder's entries, and the last name."""
        folder_path, _, name = path.rpartition("/")
        folder = self._folders.get(folder_path)
        if folder is None:
            folder = self.top
            for step in folder_path.split("/")[1:]:
                folder = self.child(folder, step)
            self._folders[folder_path] = folder
        if folder.children is None:
            folder.children = {}
        return folder, folder.children, name

    def _entry(self, path: str) -> Entry:
        folder, _, name = self._place(path)
        return self.child(folder, name)

    def _take(self, path: str) -> Entry:
        folder, entries, name = self._place(path)
        entry = self.child(folder, name)
        del entries[name]
        if entry.children is not None:
            self._folders.clear()
        if entry.origin is not None:
            self.departed[entry.origin] = entry
        return entry

    def _remove(self, path: str, by: int, rule: str) -> Entry:
        entry = self._take(path)
        entry.credit(by, rule)
        if entry.origin is not None:
            self._removed.append(entry.origin)
        elif earlier := self._departed(path):
            earlier.inherit(entry)
        return entry

    def _put(self, entry: Entry, path: str, by: int, rule: str) -> None:
        folder, entries, name = self._place(path)
        if name in entries:
            entry.inherit(removed := self._remove(path, by, rule))
            if not entry.type:
                removed.replacer = entry if removed.origin is not None else None
            elif not removed.type and removed.children is None:
                removed.type = "folder" if entry.type == "folder" else "file"
        entry.credit(by, rule)
        entries[name] = entry
        self._placed.append((folder, name))

    def create(self, path: str, by: int, rule: str, entry_type: str) -> None:
        self._put(Entry(None, entry_type), path, by, rule)

    def delete(self, path: str, by: int, rule: str, entry_type: str) -> None:
        self._remove(path, by, rule).type = entry_type

    def _changed_in_place(
        self, path: str, inode: int | None = None, *, is_unlinked: bool = False
    ) -> list[Entry]:
        if is_unlinked and inode is not None:
            self.former_names[path] = inode
            return [self.by_inode.setdefault(inode, Entry(""))]
        entry = self._entry(path)
        entries = [entry, entry.shared] if entry.shared else [entry]
        if inode is not None and entry.is_old:
            entries.append(self.by_inode.setdefault(inode, Entry("")))
        return entries

    def add_other_name(self, path: str, inode: int, rule: str) -> None:
        """For a name that the file has now."""
        if (entry := self._entry(path)).origin is not None:
            entry.take_in(self.by_inode[inode], rule)

    def add_first_name(self, origin: str, inode: int, rule: str) -> None:
        """For a name that the file had at the start."""
        moved = next((each for each in lineage(origin) if each in self.departed), "")
        entry = self._departed(moved) or self.top
        for name in origin[len(moved) :].split("/")[1:]:
            entry = self.child(entry, name)
        entry.take_in(self.by_inode[inode], rule)

    def write(self, path: str, by: int, rule: str) -> None:
        self._write(self._changed_in_place(path), by, rule)

    def _write(self, entries: list[Entry], by: int, rule: str) -> None:
        for entry in entries:
            entry.written = True
            entry.credit(by, rule)

    def aim(self, path: str, by: int, rule: str, what: str, was: int | None) -> None:
        self._aim(self._changed_in_place(path), by, rule, what, was)

    def _aim(self, entries: list[Entry], by: int, rule: str, what: str, was: int | None) -> None:
        # Calls on files with one name need no order among themselves, and so are packed alike.
        has_more_names = len(entries) > 1 or entries[0].origin == ""
        self._clock += 2 * has_more_names
        call = self._clock - has_more_names, was
        for entry in entries:
            entry.credit(by, rule)
            if entry.is_old:
                entry.before = entry.before or {}
                entry.before.setdefault(what, call)

    def link(self, old_path: str, path: str, by: int, rule: str) -> None:
        source, entry = self._entry(old_path), Entry(None)
        entry.is_old = source.is_old
        entry.shared = source.shared = source.shared or Entry("")
        self._put(entry, path, by, rule)

    def _unseen_origin(self, path: str) -> str | None:
        """Where a file at this path would have been at the start, if no event has told of one."""
        folder, entries, name = self._place(path)
        origin = None if name in entries or folder.origin is None else f"{folder.origin}/{name}"
        return None if origin is None or origin in self.departed else origin

    def may_replace(self, path: str, by: int, rule: str) -> None:
        if origin := self._unseen_origin(path):
            self.maybe_replaced.setdefault(origin, Entry(origin)).credit(by, rule)

    def settle_replaced(self, existed: Callable[[str], bool | None]) -> None:
        """`existed` tells whether a path was there at the start, or gives None."""
        for origin, entry in list(self.maybe_replaced.items()):
            if (was_there := existed(origin)) is not None:
                del self.maybe_replaced[origin]
            if was_there and origin not in self.departed:
                self.departed[origin] = entry

    def rename(
        self, old_path: str, path: str, by: int, rule: str, replaced: bool | None, is_exchange: bool = False
    ) -> None:
        if old_path == path:
            return
        entry = self._take(old_path)
        if is_exchange:
            self._put(self._take(path), old_path, by, rule)
        elif replaced is None:
            self.may_replace(path, by, rule)
        elif replaced and self._unseen_origin(path):
            self._entry(path)
        self._put(entry, path, by, rule)
