"""Works out what a store must keep, and removes the rest. Call it with the file rights of its owner."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from fumehood.base.files import remove_file
from fumehood.snapshot.index import digests_in, load_index
from fumehood.snapshot.store import Store, key_of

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
        self.roots: dict[str, set[str]] = {}
        self.groups: dict[str, set[str]] = {}
        for session in _names(f"{store.folder}/holds"):
            hold = store.held_by(session)
            self.roots[session] = set(map(key_of, hold.roots)) if hold else set()
            indexes = {*(hold.indexes if hold else ()), *filter(None, map(store.latest, self.roots[session]))}
            for index in indexes - self.groups.keys():
                self.groups[index] = {index, *digests_in(load_index(store, index) or {})}
            self.groups[session] = set(hold.contents if hold else ())
            self.needs[session] = {session, *indexes}
        self.sizes: dict[str, int] = {}
        for prefix in _names(f"{store.folder}/objects"):
            with suppress(OSError), os.scandir(f"{store.folder}/objects/{prefix}") as entries:
                self.sizes |= {
                    prefix + each.name: each.stat(follow_symlinks=False).st_size for each in entries
                }


def sweep(store: Store, is_gone: Callable[[str], bool], removed: set[str]) -> int | None:
    """Returns the bytes that stay, or None if a snapshot is being taken. `removed` are known to be gone."""
    with suppress(BlockingIOError), _locked(store, fcntl.LOCK_EX | fcntl.LOCK_NB):
        for session in _names(f"{store.folder}/holds"):
            hold = f"{store.folder}/holds/{session}"
            if session in removed or (
                is_gone(session) and time.time() - os.lstat(hold).st_mtime > _STARTING_SECONDS
            ):
                remove_file(store.journal_of(session))
                remove_file(hold)
        usage = Usage(store)
        # These go first: an index must never name a content that is gone.
        for key in set(_names(f"{store.folder}/latest")).difference(*usage.roots.values()):
            remove_file(f"{store.folder}/latest/{key}")
        unneeded = set(usage.sizes).difference(*usage.groups.values())
        for path in (
            *map(store.path_of, unneeded),
            *(f"{store.folder}/drafts/{name}" for name in _names(f"{store.folder}/drafts")),
        ):
            remove_file(path)
        return sum(size for digest, size in usage.sizes.items() if digest not in unneeded)
    return None
