"""One owner's file contents, each under its SHA-256. The owner can write here, so nothing read is trusted.

objects/AB/REST    a content, or the index of a root
latest/KEY         the digest of a root's newest index, which spares the next snapshot most of its reading
holds/SESSION      what that session's record needs
"""

import hashlib
import json
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.files import remove_file, write_all

MAX_FILE = 64 << 20
MAX_INDEX = 512 << 20
PARTS = ("objects", "latest", "holds", "drafts")
_CAREFULLY = os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


class Hold(NamedTuple):
    roots: list[str]
    indexes: list[str]  # until the session has settled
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


class Store:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.bytes_added = 0

    def path_of(self, digest: str) -> str:
        return f"{self.folder}/objects/{digest[:2]}/{digest[2:]}"

    def read(self, digest: str, most: int = MAX_FILE) -> bytes | None:
        """None if it is gone or damaged."""
        data = _read(self.path_of(digest), most) if digest.isalnum() else None
        return data if data is not None and digest_of(data) == digest else None

    def put(self, data: bytes) -> str:
        digest = digest_of(data)
        path = self.path_of(digest)
        try:
            # A power cut can leave one short.
            if os.lstat(path).st_size == len(data):
                return digest
        except FileNotFoundError:
            pass
        try:
            self._replace(path, data)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            self._replace(path, data)
        self.bytes_added += len(data)
        return digest

    def _replace(self, path: str, data: bytes) -> None:
        draft = f"{self.folder}/drafts/{os.urandom(8).hex()}"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o400)
        try:
            write_all(descriptor, data)
            os.rename(draft, path)
        except BaseException:
            remove_file(draft)
            raise
        finally:
            os.close(descriptor)

    def latest(self, key: str) -> str | None:
        data = _read(f"{self.folder}/latest/{key}", 64)
        return data.decode() if data and data.isalnum() else None

    def set_latest(self, key: str, index: str) -> None:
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
