"""Keeps in the workspace what may be the only copy there of some data."""

from collections.abc import Collection

from fumehood.base.paths import ancestors
from fumehood.observer.receipt.file_states import FileState, Transition
from fumehood.snapshot.undo.step import WAY_OUT, identity


class OnlyCopies:
    def __init__(
        self,
        wanted: Collection[str],
        roots: Collection[str],
        lost: list[Transition],
        every: Collection[Transition],
    ) -> None:
        """`lost` cannot be restored. One that was only renamed is whole under its new name."""
        self._wanted = set(wanted)
        # To name a whole root, or the folder of a lost file, is not to choose among the files there.
        too_wide = {
            *roots,
            *(folder for path in (*roots, *(each.path for each in lost)) for folder in ancestors(path)),
        }
        self._named_folders = self._wanted - too_wide
        self._lost = {
            identity(each.before.stamp): each.path for each in lost if each.before and each.before.stamp
        }
        self.has_losses = bool(lost)
        whole = {identity(each.after.stamp) for each in every if lost and each.after} & self._lost.keys()
        self._untraced = next(
            (each.path for each in lost if identity(each.before.stamp if each.before else None) not in whole),
            None,
        )

    def is_named(self, path: str) -> bool:
        return path in self._wanted or not self._named_folders.isdisjoint(ancestors(path))

    def obstacle(self, path: str, after: FileState) -> str | None:
        """For a file that is as the session left it, and is about to go."""
        if (origin := self._lost.get(identity(after.stamp))) and path not in self._wanted:
            return f"it was renamed from {origin}, which cannot be restored{WAY_OUT}"
        if after.type != "file" or not after.size or not self._untraced or self.is_named(path):
            return None
        return f"it may hold the data of {self._untraced}, which cannot be restored{WAY_OUT}"
