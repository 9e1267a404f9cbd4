"""Carries out the steps of an undo. Each name is replaced, never written through, and no link is followed."""

import errno
import os
import shlex
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from fumehood.base.files import write_all
from fumehood.base.paths import lineage, parent
from fumehood.observer.receipt.file_states import FileState
from fumehood.snapshot.index import bare_state
from fumehood.snapshot.tree import CHANGE, path_to
from fumehood.snapshot.undo.objects import is_loose_object
from fumehood.snapshot.undo.step import CHANGED_SINCE, Step, draft_name
from fumehood.snapshot.undo.workspace import Workspace

_GONE = "its earlier content is gone from the store"


def _obstacle(error: OSError, path: str) -> str:
    cause, folder = error.strerror or str(error), os.path.dirname(path)
    with suppress(OSError):
        if isinstance(error, PermissionError) and os.lstat(folder).st_uid == 0:
            fix = f"sudo chown -R $USER {shlex.quote(folder)}"
            return f"{cause}; if a container made that folder, run `{fix}` and try again"
    return cause


class Undoer:
    def __init__(self, session: str, workspace: Workspace) -> None:
        self._draft, self._workspace = draft_name(session), workspace
        self._store, self._tree = workspace.store, workspace.tree
        self._results: dict[str, Step] = {}

    def remove_drafts(self, paths: Iterable[str]) -> None:
        """That an interrupted run may have left beside these paths."""
        for holder in set(map(parent, paths)):
            if self._draft in self._tree.names(holder):
                with suppress(OSError), self._tree.folder(holder, CHANGE) as folder:
                    os.unlink(self._draft, dir_fd=folder)

    def carry_out(self, steps: list[Step]) -> list[Step]:
        """Returns them again, each that failed with its obstacle. The old returns before the new goes."""
        self._results = {step.path: step for step in steps}
        due = [step for step in steps if not step.obstacle]
        retyped = {step.path for step in due if step.clears and step.transition.before}
        in_the_way = {step.path for step in due if retyped and not retyped.isdisjoint(lineage(step.path))}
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
                self._results[step.path] = step._replace(obstacle=_obstacle(error, step.path))
                broken |= {step.repository} - {None}

    def _hold_back(self, due: list[Step]) -> None:
        """After a failure, new files may be all that is left of an old one."""
        failed = [step for step in due if self._results[step.path].obstacle]
        repositories = {step.repository for step in failed} - {None}
        digests = {before.sha256 for step in failed if (before := step.transition.before)} - {None}
        for step in due if failed else ():
            is_needed = step.repository in repositories or (step.now and step.now.sha256 in digests)
            if is_needed and not step.transition.before:
                self._results[step.path] = step._replace(obstacle="what it replaced could not be restored")

    def _set_mode(self, step: Step) -> None:
        if (before := step.transition.before) and before.type == "folder":
            with self._tree.folder(step.path, 0) as folder:
                os.chmod(path_to(folder), before.mode)

    def _require_saved(self, step: Step, folder: int) -> None:
        """At the last moment: only the very file that was saved may go."""
        with suppress(FileNotFoundError):
            status = os.lstat(os.path.basename(step.path), dir_fd=folder)
            is_saved = step.now and step.now.sha256 and self._workspace.is_as_seen(step.path, status)
            if bare_state(status.st_mode, 0).type in ("file", "symlink") and not is_saved:
                raise OSError(errno.ESTALE, CHANGED_SINCE)

    def _clear(self, step: Step) -> None:
        if step.clears and step.now:
            with self._tree.folder(parent(step.path), CHANGE) as folder:
                self._require_saved(step, folder)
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
            elif not (
                step.now and before.has_content_of(step.now) and _set_mode_in_place(name, before, folder)
            ):
                self._replace(step, before, folder)

    def _replace(self, step: Step, state: FileState, folder: int) -> None:
        try:
            try:
                self._make_draft(state, folder)
            except FileExistsError:
                os.unlink(self._draft, dir_fd=folder)
                self._make_draft(state, folder)
            # With today's time, another session's undo or redo would take it for someone's new work.
            if step.repository and is_loose_object(step.path):
                os.utime(self._draft, (0, 0), dir_fd=folder, follow_symlinks=False)
            self._require_saved(step, folder)
            os.rename(self._draft, os.path.basename(step.path), src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            with suppress(OSError):
                os.unlink(self._draft, dir_fd=folder)
            raise

    def _make_draft(self, state: FileState, folder: int) -> None:
        if state.type == "fifo":
            os.mkfifo(self._draft, state.mode, dir_fd=folder)
        elif state.type == "symlink":
            if (target := self._store.read(state.sha256 or "")) is None:
                raise OSError(errno.ENOENT, _GONE)
            os.symlink(target, self._draft, dir_fd=folder)
        else:
            descriptor = os.open(self._draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
            try:
                if not self._store.copy_to(state.sha256 or "", partial(write_all, descriptor)):
                    raise OSError(errno.ENOENT, _GONE)
                os.fchmod(descriptor, state.mode)
            finally:
                os.close(descriptor)


def _set_mode_in_place(name: str, state: FileState, folder: int) -> bool:
    """That keeps the file's times and attributes. Not for one with other names, which may lie anywhere."""
    descriptor = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
    try:
        status = os.fstat(descriptor)
        if is_plain := stat.S_ISREG(status.st_mode) and status.st_nlink == 1:
            os.chmod(path_to(descriptor), state.mode)
        return is_plain
    finally:
        os.close(descriptor)
