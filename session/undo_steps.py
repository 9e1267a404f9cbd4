"""Carries out the steps of an undo. Each name is replaced, never written through, and no link is followed."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fumehood.base.files import write_all
from fumehood.base.paths import is_within, parent
from fumehood.observer.snapshot.states import FileState
from fumehood.observer.snapshot.store import Store
from fumehood.observer.snapshot.tree import open_folder
from fumehood.session.undo_plan import Step, draft_name


class Undoer:
    def __init__(self, session: str, store: Store, roots: list[str]) -> None:
        self._draft, self._store, self._roots = draft_name(session), store, roots
        self._modes: dict[str, int] = {}  # that folders are to have at the end

    def carry_out(self, steps: list[Step]) -> list[Step]:
        """Returns them again, each that failed with its obstacle."""
        results = {step.path: step for step in steps}
        try:
            for action, order in ((self._clear, reversed(steps)), (self._restore, iter(steps))):
                for step in order:
                    try:
                        if not results[step.path].obstacle:
                            action(step)
                    except OSError as error:
                        results[step.path] = step._replace(obstacle=error.strerror)
        finally:
            for path in sorted(self._modes, reverse=True):
                with suppress(OSError), self._folder(path, unlock=False) as folder:
                    os.chmod(f"/proc/self/fd/{folder}", self._modes[path])
        return list(results.values())

    def _unlock(self, path: str, folder: int) -> None:
        """A session may have left a folder read-only, as Go does with its modules."""
        mode = stat.S_IMODE(os.fstat(folder).st_mode)
        if mode & 0o700 != 0o700 and any(is_within(path, root) for root in self._roots):
            with suppress(PermissionError):
                os.chmod(f"/proc/self/fd/{folder}", mode | 0o700)
                self._modes.setdefault(path, mode)

    @contextmanager
    def _folder(self, path: str, *, unlock: bool = True) -> Iterator[int]:
        descriptor = open_folder(path, self._unlock if unlock else None)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def _clear(self, step: Step) -> None:
        if step.clears and step.now:
            with self._folder(parent(step.path)) as folder:
                (os.rmdir if step.now.type == "folder" else os.unlink)(
                    os.path.basename(step.path), dir_fd=folder
                )
            self._modes.pop(step.path, None)

    def _restore(self, step: Step) -> None:
        before, name = step.transition.before, os.path.basename(step.path)
        if before is None:
            return
        with self._folder(parent(step.path)) as folder:
            if before.type == "folder":
                if step.now is None or step.clears:
                    os.mkdir(name, before.mode | 0o700, dir_fd=folder)
                self._modes[step.path] = before.mode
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
