"""A model of the files that a session touched: where each is now, and where it was at the start.

Memory grows with the files that still matter. One that was made and removed again leaves nothing.
"""

from __future__ import annotations

import stat
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fumehood.observer.events import FileEvent


TYPE_NAMES = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "symlink"}  # all else is "other"
# A log that a build appends to can have a million writers. The latest are kept.
MAX_ACTORS = 1000


class Entry:
    __slots__ = ("before", "by", "children", "is_old", "origin", "rule", "twins", "type", "written")

    def __init__(self, origin: str | None, entry_type: str | None = None) -> None:
        self.origin = origin  # its path at the start; None if it is new
        self.is_old = origin is not None  # true too of a new hard link to a file from before the start
        self.type = entry_type
        self.by: tuple[int, ...] = ()
        self.rule = ""
        self.written = False
        # For each attribute that a call aimed at, its value until then, if known. A mapping is "content".
        self.before: dict[str, int | None] | None = None
        self.children: dict[str, Entry] | None = None
        self.twins: list[Entry] | None = None  # hard links that the session made

    def credit(self, actor: int, rule: str) -> None:
        if actor and actor not in (by := self.by):
            self.by = (*by[1 - MAX_ACTORS :], actor) if by else (actor,)
        self.rule = rule

    def inherit(self, other: Entry) -> None:
        self.by = tuple(dict.fromkeys(other.by + self.by))[-MAX_ACTORS:]


class Touched:
    def __init__(self) -> None:
        self.top = Entry("")
        # What stood at each path at the start and has left it, if only for a while.
        self.departed: dict[str, Entry] = {}
        self.blind_renames = 0  # it is not known whether these replaced a file
        # By inode: files from before the start that were changed in place while they had several names.
        self.shared: dict[int, list[Entry]] = {}
        self._folders: dict[str, Entry] = {}

    def add(self, event: FileEvent) -> None:
        path, by, rule = event["path"], event["by"], event["rule"]
        if event["kind"] == "create":
            self.create(path, by, rule, event["type"])
        elif event["kind"] == "delete":
            self.delete(path, by, rule, event["type"])
        elif event["kind"] == "write":
            self.write(path, by, rule, event.get("inode"))
        elif event["kind"] == "link":
            self.link(event["old_path"], path, by, rule)
        elif event["kind"] == "rename":
            self.rename(
                event["old_path"], path, by, rule, event.get("replaced"), event.get("exchange", False)
            )
        elif event["kind"] != "open":
            what = event.get("what", "content") if event["kind"] == "attr" else "content"
            self.aim(path, by, rule, what, int(event["was"]) if "was" in event else None, event.get("inode"))

    def child(self, folder: Entry, name: str) -> Entry:
        """A name that the session has not touched yet still holds what it held at the start."""
        if folder.children is None:
            folder.children = {}
        entry = folder.children.get(name)
        if entry is None:
            origin = None if folder.origin is None else f"{folder.origin}/{name}"
            entry = folder.children[name] = Entry(None if origin in self.departed else origin)
        return entry

    def _place(self, path: str) -> tuple[Entry, dict[str, Entry], str]:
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
        folder, entries, name = self._place(path)
        return entries.get(name) or self.child(folder, name)

    def _take(self, path: str) -> Entry:
        folder, entries, name = self._place(path)
        if name not in entries:
            self.child(folder, name)
        entry = entries.pop(name)
        if entry.children is not None:
            self._folders.clear()
        if entry.origin is not None:
            self.departed[entry.origin] = entry
        return entry

    def _remove(self, path: str, by: int, rule: str) -> Entry:
        entry = self._take(path)
        entry.credit(by, rule)
        if entry.twins:
            entry.twins.remove(entry)
        if entry.origin is None and path in self.departed:
            self.departed[path].inherit(entry)
        return entry

    def _put(self, entry: Entry, path: str, by: int, rule: str) -> None:
        _, entries, name = self._place(path)
        if name in entries:
            entry.inherit(self._remove(path, by, rule))
        entry.credit(by, rule)
        entries[name] = entry

    def create(self, path: str, by: int, rule: str, entry_type: str) -> None:
        self._put(Entry(None, entry_type), path, by, rule)

    def delete(self, path: str, by: int, rule: str, entry_type: str) -> None:
        self._remove(path, by, rule).type = entry_type

    def _names_changed(self, path: str, inode: int | None) -> list[Entry]:
        entry = self._entry(path)
        if inode is not None and entry.is_old:
            known = self.shared.setdefault(inode, [])
            if entry not in known:
                known.append(entry)
        return entry.twins or [entry]

    def add_other_name(self, path: str, inode: int, rule: str) -> None:
        """What was done to the file under any name has been done to it under this one."""
        entry = self._entry(path)
        for changed in self.shared[inode]:
            if entry.origin is not None and changed is not entry:
                entry.written |= changed.written
                entry.before = {**(changed.before or {}), **(entry.before or {})}
                entry.inherit(changed)
                entry.rule = rule

    def write(self, path: str, by: int, rule: str, inode: int | None = None) -> None:
        for twin in self._names_changed(path, inode):
            twin.written = True
            twin.credit(by, rule)

    def aim(
        self, path: str, by: int, rule: str, what: str, was: int | None, inode: int | None = None
    ) -> None:
        for twin in self._names_changed(path, inode):
            twin.credit(by, rule)
            if twin.is_old:
                twin.before = twin.before or {}
                twin.before.setdefault(what, was)

    def link(self, old_path: str, path: str, by: int, rule: str) -> None:
        source, entry = self._entry(old_path), Entry(None)
        entry.is_old = source.is_old
        entry.twins = source.twins = source.twins or [source]
        entry.twins.append(entry)
        self._put(entry, path, by, rule)

    def rename(
        self, old_path: str, path: str, by: int, rule: str, replaced: bool | None, is_exchange: bool = False
    ) -> None:
        if old_path == path:
            return
        entry = self._take(old_path)
        if is_exchange:
            self._put(self._take(path), old_path, by, rule)
        elif replaced is not False:
            folder, entries, name = self._place(path)
            was_unseen = name not in entries and folder.origin is not None
            if was_unseen and f"{folder.origin}/{name}" not in self.departed:
                if replaced:
                    self.child(folder, name)
                self.blind_renames += replaced is None
        self._put(entry, path, by, rule)
