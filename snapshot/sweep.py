"""Works out what a store must keep, and removes the rest. Call it with the file rights of its owner."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from fumehood.base.files import remove_file
from fumehood.snapshot.history import History
from fumehood.snapshot.index import digests_in, parse_index
from fumehood.snapshot.store import MAX_INDEX, Hold, Store, key_of, read_file

# A snapshot is held a moment before its session has a record.
_STARTING_SECONDS = 600


@contextmanager
def _locked(store: Store, operation: int) -> Iterator[None]:
    descriptor = os.open(store.folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def in_use(store: Store) -> Iterator[None]:
    """No sweep runs meanwhile, so what is added stays until a hold names it."""
    with _locked(store, fcntl.LOCK_SH):
        yield


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


class Usage:
    """Sessions need groups, and groups hold digests: an index is one group, however many share it."""

    def __init__(self, store: Store) -> None:
        self.folder = store.folder
        self.needs: dict[str, set[str]] = {}
        self.keys: set[str] = set()  # of the roots that any session has
        self.groups: dict[str, set[str]] = {}
        self.sizes: dict[str, int] = {}
        for session in _names(f"{store.folder}/holds"):
            hold = store.held_by(session) or Hold([], [], [])
            self.keys.update(map(key_of, hold.roots))
            for digest in set(hold.indexes) - self.groups.keys():
                self.groups[digest] = {digest, *digests_in(parse_index(store.read(digest, MAX_INDEX)) or {})}
            files = (store.index_of(root, each) for root in hold.roots for each in (session, None))
            self.groups[session] = {*hold.contents, *History.load(store, session).digests()}
            self.needs[session] = {session, *hold.indexes, *filter(None, map(self._add_index, files))}
        for prefix in _names(f"{store.folder}/objects"):
            with suppress(OSError), os.scandir(f"{store.folder}/objects/{prefix}") as entries:
                self.sizes |= {
                    prefix + each.name: each.stat(follow_symlinks=False).st_size for each in entries
                }

    def _add_index(self, path: str) -> str | None:
        """Returns its group."""
        try:
            status = os.lstat(path)
        except OSError:
            return None
        if (group := f"index {status.st_ino}") not in self.groups:
            self.groups[group] = {group, *digests_in(parse_index(read_file(path, MAX_INDEX)) or {})}
            self.sizes[group] = status.st_size
        return group


def sweep(store: Store, is_gone: Callable[[str], bool], removed: set[str]) -> int | None:
    """Returns the bytes that stay, or None if a snapshot is being taken. `removed` are known to be gone."""
    with suppress(BlockingIOError), _locked(store, fcntl.LOCK_EX | fcntl.LOCK_NB):
        for session in _names(f"{store.folder}/holds"):
            hold = f"{store.folder}/holds/{session}"
            if session in removed or (
                is_gone(session) and time.time() - os.lstat(hold).st_mtime > _STARTING_SECONDS
            ):
                remove_file(store.journal_of(session))
                remove_file(store.history_of(session))
                remove_file(hold)
        usage = Usage(store)
        # These go first: an index must never name a content that is gone.
        for name in _names(f"{store.folder}/indexes"):
            session, _, key = name.rpartition(".")
            if key not in usage.keys or (session and session not in usage.needs):
                remove_file(f"{store.folder}/indexes/{name}")
        for name in _names(f"{store.folder}/latest"):
            remove_file(f"{store.folder}/latest/{name}")
        unneeded = set(usage.sizes).difference(*usage.groups.values())
        for path in (
            *map(store.path_of, unneeded),
            *(f"{store.folder}/drafts/{name}" for name in _names(f"{store.folder}/drafts")),
        ):
            remove_file(path)
        return sum(size for digest, size in usage.sizes.items() if digest not in unneeded)
    return None
