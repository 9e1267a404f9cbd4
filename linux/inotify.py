"""Tells when a name appears in a watched folder."""

import os
import struct
from collections.abc import Iterable
from contextlib import suppress

from fumehood.base.paths import ancestors
from fumehood.linux.libc import syscall

_MOVED_TO, _CREATE, _OVERFLOW, _ONLY_FOLDER = 0x80, 0x100, 0x4000, 0x01000000
_HEADER = struct.Struct("iIII")


class Arrivals:
    def __init__(self) -> None:
        self._descriptor = syscall("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)
        self._folders: dict[int, set[str]] = {}

    def fileno(self) -> int:
        return self._descriptor

    def watch(self, folder: str) -> None:
        mask = _MOVED_TO | _CREATE | _ONLY_FOLDER
        watch = syscall("inotify_add_watch", self._descriptor, folder, mask, subject=folder)
        self._folders.setdefault(watch, set()).add(folder)

    def watch_for(self, paths: Iterable[str]) -> None:
        """Watches the folders above each that are there. Call it again when one of the others arrives."""
        for folder in {folder for path in paths for folder in ancestors(path)}:
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                self.watch(folder)

    def stop(self) -> None:
        """The kernel frees the watches in its own time. A close with watches would wait for that."""
        for watch in self._folders:
            with suppress(OSError):
                syscall("inotify_rm_watch", self._descriptor, watch)

    def read(self) -> set[str] | None:
        """The paths that appeared, or None if there were too many to keep."""
        data = os.read(self._descriptor, 1 << 18)
        paths: set[str] = set()
        offset = 0
        while offset < len(data):
            watch, mask, _, length = _HEADER.unpack_from(data, offset)
            offset += _HEADER.size + length
            if mask & _OVERFLOW:
                return None
            if name := os.fsdecode(data[offset - length : offset].rstrip(b"\0")):
                paths.update(os.path.join(folder, name) for folder in self._folders[watch])
        return paths
