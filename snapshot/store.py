"""One owner's file contents, each under its SHA-256. The owner can write here, so nothing read is trusted.

objects/AB/REST    a content, or the index of a root
latest/KEY         the digest of a root's newest index, which spares the next snapshot most of its reading
holds/SESSION      what that session's record needs
unlocked/SESSION   the modes that an undo has lifted for a moment
"""

import hashlib
import json
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.files import replace_file

MAX_FILE = 64 << 20
MAX_INDEX = 512 << 20
PARTS = ("objects", "latest", "holds", "drafts")
# Past these, one call for all is quicker than one for each.
_FEW_TO_SYNC, _FEW_TO_FIND = 32, 2_000
_CAREFULLY = os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


class Hold(NamedTuple):
    roots: list[str]
    indexes: list[str]  # until the session has ended
    contents: list[str]


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def key_of(root: str) -> str:
    return digest_of(root.encode(errors="surrogateescape"))


def _read(path: str, most: int) -> bytes | None:
    with suppress(OSError), open(os.open(path, _CAREFULLY), "rb") as file:
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode) and status.st_size <= most:
            return file.read(status.st_size)
    return None


def _sync(path: str, *, whole_disk: bool = False) -> None:
    descriptor = os.open(path, _CAREFULLY)
    try:
        if whole_disk:
            import ctypes

            if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
        else:
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Store:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.bytes_added = 0
        self._unsynced: set[str] = set()
        self._lookups = 0
        self._listed: dict[str, set[str]] = {}

    def journal_of(self, session: str) -> str:
        return f"{self.folder}/unlocked/{session}"

    def has(self, digest: str) -> bool:
        """Without reading it. It may miss one that was added after the first call."""
        self._lookups += 1
        if self._lookups <= _FEW_TO_FIND:
            return os.path.lexists(self.path_of(digest))
        if (names := self._listed.get(digest[:2])) is None:
            names = self._listed[digest[:2]] = set()
            with suppress(OSError):
                names.update(os.listdir(f"{self.folder}/objects/{digest[:2]}"))
        return digest[2:] in names

    def sync(self) -> None:
        """Makes all that was put outlast a power cut."""
        if len(self._unsynced) > _FEW_TO_SYNC:
            _sync(self.folder, whole_disk=True)
        elif self._unsynced:
            for path in (
                *self._unsynced,
                *set(map(os.path.dirname, self._unsynced)),
                f"{self.folder}/objects",
            ):
                _sync(path)
        self._unsynced.clear()

    def path_of(self, digest: str) -> str:
        return f"{self.folder}/objects/{digest[:2]}/{digest[2:]}"

    def read(self, digest: str, most: int = MAX_FILE) -> bytes | None:
        """None if it is gone or damaged."""
        data = _read(self.path_of(digest), most) if digest.isalnum() else None
        return data if data is not None and digest_of(data) == digest else None

    def put(self, data: bytes) -> str:
        digest = digest_of(data)
        path = self.path_of(digest)
        # One that is there may be from a run that was cut short before it synced.
        if _read(path, len(data)) == data:
            self._unsynced.add(path)
            return digest
        try:
            self._replace(path, data)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            self._replace(path, data)
        self.bytes_added += len(data)
        self._unsynced.add(path)
        return digest

    def _replace(self, path: str, data: bytes) -> None:
        replace_file(path, data, f"{self.folder}/drafts/{os.urandom(8).hex()}")

    def latest(self, key: str) -> str | None:
        data = _read(f"{self.folder}/latest/{key}", 64)
        return data.decode() if data and data.isalnum() else None

    def set_latest(self, key: str, index: str) -> None:
        self.sync()
        self._replace(f"{self.folder}/latest/{key}", index.encode())

    def hold(
        self, session: str, roots: Iterable[str], indexes: Iterable[str], contents: Iterable[str]
    ) -> None:
        hold = Hold([*roots], [*indexes], sorted(contents))
        self._replace(f"{self.folder}/holds/{session}", json.dumps(hold._asdict()).encode())

    def held_by(self, session: str) -> Hold | None:
        try:
            hold = Hold(**json.loads(_read(f"{self.folder}/holds/{session}", MAX_INDEX) or b""))
            return hold if all(isinstance(each, str) for part in hold for each in part) else None
        except (ValueError, TypeError, RecursionError):
            return None
