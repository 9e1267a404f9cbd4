"""What stands at each path now, and the saving of it before it goes. It needs the owner's file rights."""

import os
import stat
from contextlib import suppress

from fumehood.base.paths import parent
from fumehood.observer.receipt.file_states import FileState, Transition
from fumehood.snapshot.capture import (
    UNREADABLE,
    Budget,
    LeftOutError,
    digest_at,
    not_stored,
    opened,
    read_content,
)
from fumehood.snapshot.store import MAX_FILE, Store, digest_of
from fumehood.snapshot.tree import Tree
from fumehood.snapshot.undo.step import CHANGED_SINCE


def _identity(status: os.stat_result) -> int:
    """What a rename, a link or a chmod leaves alone, as one number."""
    return status.st_mtime_ns << 128 | status.st_size << 64 | status.st_ino


def _has_size(recorded: Transition | None, size: int) -> bool:
    return recorded is not None and any(each.sha256 and each.size == size for each in recorded.states)


class Workspace:
    def __init__(self, store: Store, tree: Tree) -> None:
        self.store, self.tree = store, tree
        self._budget = Budget(store)
        self._identities: dict[str, int] = {}  # as each file was when it was last looked at

    def state(self, path: str, recorded: Transition | None = None) -> FileState | None:
        """A large file is read only if it could be one of the recorded states."""
        is_by_times = bool(recorded and recorded.after and recorded.after.stamp)

        def digest(name: str, status: os.stat_result, folder: int) -> str:
            self._identities[path] = _identity(status)
            if stat.S_ISLNK(status.st_mode) and not is_by_times:
                return digest_of(read_content(name, status.st_mode, folder).data)
            if is_by_times or (status.st_size > MAX_FILE and not _has_size(recorded, status.st_size)):
                raise LeftOutError("compared by its times")
            return digest_at(name, folder)

        now = self.tree.state(path, digest)
        # The same object, to save memory.
        return recorded.after if recorded and now == recorded.after else now

    def read(self, path: str) -> bytes | None:
        """Of a small file."""
        with suppress(OSError, LeftOutError), self.tree.folder(parent(path)) as folder:
            return read_content(os.path.basename(path), stat.S_IFREG, folder).data
        return None

    def is_as_seen(self, path: str, status: os.stat_result) -> bool:
        return self._identities.get(path) == _identity(status)

    def save(self, path: str, now: FileState) -> FileState:
        """Puts its content into the store, whatever its size. Raises LeftOutError."""
        if now.type not in ("file", "symlink") or (now.sha256 and self.store.is_sound(now.sha256)):
            return now

        def keep(name: str, status: os.stat_result, folder: int) -> str:
            if not self.is_as_seen(path, status):
                raise LeftOutError(CHANGED_SINCE)
            self._budget.require_room(status.st_size)
            try:
                if stat.S_ISLNK(status.st_mode):
                    return self.store.put(read_content(name, status.st_mode, folder).data)
                with opened(name, folder) as (file, _):
                    return self.store.put_file(file)
            except OSError as error:
                raise not_stored(error) from None

        saved = self.tree.state(path, keep)
        if not (saved and saved.sha256):
            raise LeftOutError((saved and saved.left_out) or UNREADABLE)
        return saved
