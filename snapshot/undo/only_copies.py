"""Keeps `undo` from deleting or overwriting what may be the only copy of some data."""

from collections.abc import Collection

from fumehood.base.paths import ancestors
from fumehood.observer.receipt.file_states import FileState, Transition
from fumehood.snapshot.store import Store

_WAY_OUT = "; name it to undo it anyway"


def _identity(state: FileState | None) -> tuple[str, ...] | None:
    """Size, mtime and inode: what a rename or a chmod leaves alone."""
    fields = state.stamp.split() if state and state.stamp else []
    return (*fields[1:3], *fields[4:]) or None


class OnlyCopies:
    def __init__(self, store: Store, wanted: Collection[str], roots: Collection[str]) -> None:
        self._store, self._wanted = store, set(wanted)
        # To name a whole root, or the folder of a lost file, is not to choose among the files there.
        self._too_wide = {each for root in roots for each in (root, *ancestors(root))}
        self._has_losses = False
        self._untraced: str | None = None

    def note_losses(self, lost: list[Transition], others: Collection[Transition]) -> None:
        """`lost` cannot be restored. One that was only renamed is whole under its new name."""
        whole = {_identity(each.after) for each in others} - {None}
        self._untraced = next((each.path for each in lost if _identity(each.before) not in whole), None)
        self._has_losses = bool(lost)
        self._too_wide.update(folder for each in lost for folder in ancestors(each.path))

    def is_named(self, path: str) -> bool:
        return path in self._wanted or not (self._wanted - self._too_wide).isdisjoint(ancestors(path))

    def obstacle(self, path: str, after: FileState) -> str | None:
        """For a file that is as the session left it, and is about to go."""
        if after.type != "file" or not after.size or path in self._wanted:
            return None
        is_stored = after.sha256 is not None and self._store.read(after.sha256) is not None
        if self.is_named(path) and (is_stored or not self._has_losses):
            return None
        if self._untraced:
            return f"it may hold the data of {self._untraced}, which cannot be restored{_WAY_OUT}"
        return None if is_stored else f"no copy of it is kept ({after.left_out or 'gone'}){_WAY_OUT}"
