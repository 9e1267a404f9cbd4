"""Copies one file into the store, within the limits. Call it with the file rights of the session's owner."""

import errno
import fcntl
import hashlib
import os
import signal
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from typing import BinaryIO, NamedTuple

from fumehood.snapshot.store import MAX_FILE, Store, chunks_of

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


class Content(NamedTuple):
    data: bytes
    status: os.stat_result  # from before it was read
    has_writer: bool = False  # then it can change again through a mapping, and keep its times


def _open_file(name: str, folder: int | None) -> tuple[int, os.stat_result]:
    try:
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
    except OSError:
        raise LeftOutError(UNREADABLE) from None
    if not stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
        os.close(descriptor)
        raise LeftOutError(UNREADABLE)
    return descriptor, status


@contextmanager
def opened(name: str, folder: int | None = None) -> Iterator[tuple[BufferedReader, os.stat_result]]:
    descriptor, status = _open_file(name, folder)
    with open(descriptor, "rb") as file:
        yield file, status


def digest_at(name: str, folder: int) -> str:
    descriptor, status = _open_file(name, folder)
    try:
        hashed = hashlib.sha256()
        for chunk in chunks_of(descriptor, status.st_size):
            hashed.update(chunk)
        return hashed.hexdigest()
    finally:
        os.close(descriptor)


def _may_have_writer(file: BinaryIO) -> bool:
    """The kernel grants a read lease only on a file that nobody has open, or mapped, for writing."""
    try:
        # A writer that comes within the instant sends a signal, and this one is ignored.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError:
        return True
    return False


def read_content(name: str, mode: int, folder: int | None = None, *, seeks_writer: bool = False) -> Content:
    try:
        if stat.S_ISLNK(mode):
            status = os.lstat(name, dir_fd=folder)
            return Content(os.readlink(os.fsencode(name), dir_fd=folder), status)
        with opened(name, folder) as (file, status):
            if status.st_size > MAX_FILE:
                raise LeftOutError(TOO_LARGE)
            has_writer = seeks_writer and _may_have_writer(file)
            return Content(file.read(status.st_size), status, has_writer)
    except OSError:
        raise LeftOutError(UNREADABLE) from None


def not_stored(error: OSError) -> LeftOutError:
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    return LeftOutError(DISK_FULL if is_full else f"not stored: {error.strerror}")


class Budget:
    def __init__(self, store: Store, used: int = 0) -> None:
        self._store = store
        self.used = used
        disk = os.statvfs(store.folder)
        self._room = store.bytes_added + disk.f_bavail * disk.f_frsize - MIN_FREE

    def require_room(self, size: int) -> None:
        if self._store.bytes_added + size > self._room:
            raise LeftOutError(DISK_FULL)

    def keep(
        self, name: str, mode: int, size: int, folder: int | None = None, *, seeks_writer: bool = False
    ) -> tuple[str, Content]:
        """Returns the content's digest too."""
        if size > MAX_FILE:
            raise LeftOutError(TOO_LARGE)
        if self.used + size > MAX_TOTAL:
            raise LeftOutError(PAST_TOTAL)
        self.require_room(size)
        content = read_content(name, mode, folder, seeks_writer=seeks_writer)
        try:
            digest = self._store.put(content.data)
        except OSError as error:
            raise not_stored(error) from None
        self.used += size
        return digest, content
