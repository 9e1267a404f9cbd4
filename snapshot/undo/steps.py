"""Carries out the steps of an undo. Each name is replaced, never written through, and no link is followed."""

import errno
import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from fumehood.base.files import write_all
from fumehood.base.paths import ancestors, parent
from fumehood.observer.receipt.file_states import FileState
from fumehood.snapshot.store import Store
from fumehood.snapshot.tree import CHANGE, Tree, path_to
from fumehood.snapshot.undo.plan import Step, draft_name


class Undoer:
    def __init__(self, session: str, store: Store, tree: Tree) -> None:
        self._draft, self._store, self._tree = draft_name(session), store, tree
        self._results: dict[str, Step] = {}

    def carry_out(self, steps: list[Step]) -> list[Step]:
        """Returns them again, each that failed with its obstacle. The old returns before the new goes."""
        self._results = {step.path: step for step in steps}
        due = [step for step in steps if not step.obstacle]
        retyped = {step.path for step in due if step.clears and step.transition.before}
        in_the_way = {step.path for step in due if not retyped.isdisjoint((step.path, *ancestors(step.path)))}
        self._each(self._clear, (step for step in reversed(due) if step.path in in_the_way))
        self._each(self._restore, due)
        self._hold_back(due)
        self._each(self._clear, (step for step in reversed(due) if step.path not in in_the_way))
        self._each(self._set_mode, reversed(due))
        return list(self._results.values())

    def _each(self, action: Callable[[Step], None], steps: Iterable[Step]) -> None:
        # A repository's refs come after its objects, and must not return without them.
        broken = set()
        for step in steps:
            try:
                if step.repository in broken and action == self._restore and step.transition.before:
                    raise OSError(errno.ECANCELED, "another file of its repository could not be restored")
                if not self._results[step.path].obstacle:
                    action(step)
            except OSError as error:
                self._results[step.path] = step._replace(obstacle=error.strerror or str(error))
                broken |= {step.repository} - {None}

    def _hold_back(self, due: list[Step]) -> None:
        """After a failure, new files may be all that is left of an old one."""
        failed = [step for step in due if self._results[step.path].obstacle]
        repositories = {step.repository for step in failed} - {None}
        digests = {before.sha256 for step in failed if (before := step.transition.before)} - {None}
        for step in due:
            is_needed = step.repository in repositories or (step.now and step.now.sha256 in digests)
            if is_needed and not step.transition.before:
                self._results[step.path] = step._replace(obstacle="what it replaced could not be restored")

    def _set_mode(self, step: Step) -> None:
        if (before := step.transition.before) and before.type == "folder":
            with self._tree.folder(step.path, 0) as folder:
                os.chmod(path_to(folder), before.mode)

    def _clear(self, step: Step) -> None:
        if step.clears and step.now:
            with self._tree.folder(parent(step.path), CHANGE) as folder:
                (os.rmdir if step.now.type == "folder" else os.unlink)(
                    os.path.basename(step.path), dir_fd=folder
                )

    def _restore(self, step: Step) -> None:
        before, name = step.transition.before, os.path.basename(step.path)
        if before is None or (before.type == "folder" and step.now and not step.clears):
            return
        with self._tree.folder(parent(step.path), CHANGE) as folder:
            if before.type == "folder":
                os.mkdir(name, before.mode | 0o700, dir_fd=folder)
                return
            with suppress(FileNotFoundError):
                os.unlink(self._draft, dir_fd=folder)
            try:
                self._make_draft(before, folder)
                os.rename(self._draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            except BaseException:
                with suppress(OSError):
                    os.unlink(self._draft, dir_fd=folder)
                raise

    def _make_draft(self, state: FileState, folder: int) -> None:
        if state.type == "fifo":
            os.mkfifo(self._draft, state.mode, dir_fd=folder)
            return
        if (content := self._store.read(state.sha256 or "")) is None:
            raise OSError(errno.ENOENT, "its earlier content is gone from the store")
        if state.type == "symlink":
            os.symlink(content, self._draft, dir_fd=folder)
            return
        descriptor = os.open(self._draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        try:
            write_all(descriptor, content)
            os.fchmod(descriptor, state.mode)
        finally:
            os.close(descriptor)
