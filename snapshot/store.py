"""One owner's file contents, each under its SHA-256. The owner can write here, so nothing read is trusted.

objects/AB/REST      a content
indexes/KEY          a root's newest index, which spares the next snapshot most of its reading
indexes/SESSION.KEY  the index that a live session started from; a hard link, so that it is stored once
holds/SESSION        what that session's record needs
undone/SESSION       what an undo took away, for `redo`
unlocked/SESSION     the modes that an undo has lifted for a moment

Version 0.1.0 kept its indexes among the objects, named them in its holds, and had a folder `latest`.
"""

import hashlib
import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from fumehood.base.files import remove_file, replace_file

MAX_FILE = 64 << 20
MAX_INDEX = 512 << 20
PARTS = ("objects", "indexes", "holds", "drafts")
_FEW_TO_SYNC = 32  # past this, one call for all is quicker than one for each
_CHUNK = 1 << 20
_CAREFULLY = (
    os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
)


class Hold(NamedTuple):
    roots: list[str]
    indexes: list[str]  # of a live session of version 0.1.0
    contents: list[str]


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def key_of(root: str) -> str:
    return digest_of(root.encode(errors="surrogateescape"))


def read_file(path: str, most: int) -> bytes | None:
    try:
        descriptor = os.open(path, _CAREFULLY)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode) or status.st_size > most:
                return None
            return b"".join(chunks_of(descriptor, status.st_size, status.st_size))
        finally:
            os.close(descriptor)
    except OSError:
        return None


def chunks_of(descriptor: int, size: int, at_a_time: int = _CHUNK) -> Iterator[bytes]:
    """Of a file's first `size` bytes. For a small file, a file object would cost more than the reading."""
    while size > 0 and (chunk := os.read(descriptor, min(size, at_a_time))):
        size -= len(chunk)
        yield chunk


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


def _size_of_last_name(path: str) -> int:
    """The bytes that come free if this name goes."""
    with suppress(FileNotFoundError):
        status = os.lstat(path)
        return status.st_size * (status.st_nlink == 1)
    return 0


class Store:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.bytes_added = 0
        self._unsynced: set[str] = set()

    def journal_of(self, session: str) -> str:
        return f"{self.folder}/unlocked/{session}"

    def history_of(self, session: str) -> str:
        return f"{self.folder}/undone/{session}"

    def index_of(self, root: str, session: str | None = None) -> str:
        return f"{self.folder}/indexes/{f'{session}.' if session else ''}{key_of(root)}"

    def has(self, digest: str, size: int) -> bool:
        """Without reading it. A content is stored with the time zero, so any later write to it shows."""
        try:
            status = os.lstat(self.path_of(digest))
        except (OSError, ValueError):
            return False
        return status.st_size == size and not status.st_mtime_ns and stat.S_ISREG(status.st_mode)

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
        data = read_file(self.path_of(digest), most) if digest.isalnum() else None
        return data if data is not None and digest_of(data) == digest else None

    def put(self, data: bytes) -> str:
        digest = digest_of(data)
        # One that is there may be from a run that was cut short before it synced.
        if read_file(path := self.path_of(digest), len(data)) == data:
            os.utime(path, ns=(0, 0))
            self._unsynced.add(path)
            return digest
        with self._new_object() as (file, draft):
            file.write(data)
            self._finish(file, draft, digest)
        return digest

    def put_file(self, source: BinaryIO) -> str:
        """Of any size."""
        hashed = hashlib.sha256()
        with self._new_object() as (file, draft):
            while chunk := source.read(_CHUNK):
                hashed.update(chunk)
                file.write(chunk)
            self._finish(file, draft, hashed.hexdigest())
        return hashed.hexdigest()

    def _draft(self) -> str:
        return f"{self.folder}/drafts/{os.urandom(8).hex()}"

    @contextmanager
    def _new_object(self) -> Iterator[tuple[BinaryIO, str]]:
        draft = self._draft()
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                yield file, draft
        except BaseException:
            remove_file(draft)
            raise

    def _finish(self, file: BinaryIO, draft: str, digest: str) -> None:
        file.flush()
        os.utime(file.fileno(), ns=(0, 0))
        path = self.path_of(digest)
        try:
            os.rename(draft, path)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            os.rename(draft, path)
        self.bytes_added += file.tell()
        self._unsynced.add(path)

    def copy_to(self, digest: str, target: Callable[[bytes], object]) -> bool:
        """Of any size. False if it is gone or damaged, which may show only once the target has it all."""
        hashed = hashlib.sha256()
        try:
            descriptor = os.open(self.path_of(digest), _CAREFULLY)
        except OSError:
            return False
        try:
            status = os.fstat(descriptor)
            for chunk in chunks_of(descriptor, status.st_size if stat.S_ISREG(status.st_mode) else 0):
                hashed.update(chunk)
                target(chunk)
        finally:
            os.close(descriptor)
        return hashed.hexdigest() == digest

    def is_sound(self, digest: str) -> bool:
        return self.copy_to(digest, len)

    def replace(self, path: str, data: bytes) -> None:
        """For what is no content. The contents that it may name reach the disk first."""
        self.sync()
        replace_file(path, data, self._draft())

    def replace_durably(self, path: str, data: Iterable[bytes]) -> None:
        self.sync()
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        replace_file(path, data, self._draft(), os.fsync)
        _sync(os.path.dirname(path))

    def borrow_index(self, root: str, session: str) -> None:
        """Makes the root's newest index the session's, if there is one."""
        with suppress(FileNotFoundError):
            os.link(self.index_of(root), self.index_of(root, session), follow_symlinks=False)

    def put_index(self, root: str, session: str, data: bytes) -> None:
        """It becomes the session's, and the root's newest."""
        own, newest, draft = self.index_of(root, session), self.index_of(root), self._draft()
        self.release_index(root, session)
        self.replace(own, data)
        self.bytes_added += len(data) - _size_of_last_name(newest)
        os.link(own, draft)
        os.rename(draft, newest)

    def release_index(self, root: str, session: str) -> None:
        self.bytes_added -= _size_of_last_name(own := self.index_of(root, session))
        remove_file(own)

    def hold(self, session: str, roots: Iterable[str], contents: Iterable[str]) -> None:
        hold = Hold([*roots], [], sorted(contents))
        self.replace(f"{self.folder}/holds/{session}", json.dumps(hold._asdict()).encode())

    def held_by(self, session: str) -> Hold | None:
        try:
            hold = Hold(**json.loads(read_file(f"{self.folder}/holds/{session}", MAX_INDEX) or b""))
            return hold if all(isinstance(each, str) for part in hold for each in part) else None
        except (ValueError, TypeError, RecursionError):
            return None
