"""Copies one file into the store, within the limits. Call it with the file rights of the session's owner."""

import errno
import os
import stat

from fumehood.snapshot.store import MAX_FILE, Store

MAX_TOTAL = 4 << 30
# The effect logs share the disk.
MIN_FREE = 256 << 20
TOO_LARGE = f"larger than {MAX_FILE >> 20} MiB"
PAST_TOTAL = f"past the total of {MAX_TOTAL >> 30} GiB"
DISK_FULL = "the state folder's disk is nearly full"
UNREADABLE = "unreadable"
HIDDEN = "hidden from the session"


class LeftOutError(Exception):
    """Its text is the reason."""


def read_content(name: str, mode: int, folder: int | None = None) -> tuple[bytes, os.stat_result]:
    """With the file's status from before it was read."""
    try:
        if stat.S_ISLNK(mode):
            return os.readlink(os.fsencode(name), dir_fd=folder), os.lstat(name, dir_fd=folder)
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        with open(os.open(name, flags, dir_fd=folder), "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise LeftOutError(UNREADABLE)
            if status.st_size > MAX_FILE:
                raise LeftOutError(TOO_LARGE)
            return file.read(status.st_size), status
    except OSError:
        raise LeftOutError(UNREADABLE) from None


class Budget:
    def __init__(self, store: Store, used: int = 0) -> None:
        self._store = store
        self.used = used
        disk = os.statvfs(store.folder)
        self._room = store.bytes_added + disk.f_bavail * disk.f_frsize - MIN_FREE

    def keep(self, name: str, mode: int, size: int, folder: int | None = None) -> tuple[str, os.stat_result]:
        """Returns the content's digest, and the file's status."""
        if size > MAX_FILE:
            raise LeftOutError(TOO_LARGE)
        if self.used + size > MAX_TOTAL:
            raise LeftOutError(PAST_TOTAL)
        if self._store.bytes_added + size > self._room:
            raise LeftOutError(DISK_FULL)
        data, status = read_content(name, mode, folder)
        try:
            digest = self._store.put(data)
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            raise LeftOutError(DISK_FULL if is_full else f"not stored: {error.strerror}") from None
        self.used += size
        return digest, status
