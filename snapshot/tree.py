"""Reaches paths in a root without passing through any symlink, whatever a session left there.

Call it with the file rights of the owner, who may open for a moment what a session locked.
"""

import json
import os
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress

from fumehood.base.files import read_text, remove_file, write_all
from fumehood.base.paths import is_within, parent
from fumehood.observer.live.disk import HostDisk
from fumehood.observer.receipt.file_states import FileState
from fumehood.snapshot.capture import UNREADABLE, LeftOutError
from fumehood.snapshot.index import bare_state, stamp_of

ENTER, LIST, CHANGE = 0o100, 0o500, 0o300
_LONGEST_KEPT = 1000  # in characters of up to four bytes; /proc spells no path of over 4,096
_DISK = HostDisk()
_ITSELF = os.O_PATH | os.O_NOFOLLOW

# Gives a file's digest, from its name, its status and its folder's descriptor. Raises LeftOutError.
Digester = Callable[[str, os.stat_result, int], str]


def path_to(descriptor: int) -> str:
    return f"/proc/self/fd/{descriptor}"


def _open(stack: ExitStack, name: str, folder: int | None, flags: int = 0) -> int:
    descriptor = os.open(name, _ITSELF | flags, dir_fd=folder)
    stack.callback(os.close, descriptor)
    return descriptor


class Tree:
    """Each unlocking is first noted in `journal`, so that one which a kill cut short can be put right."""

    def __init__(self, roots: Collection[str], journal: str) -> None:
        self._roots, self._journal = roots, journal
        self._noted: set[tuple[str, int, int]] = set()
        self._has_leftovers = os.path.lexists(journal)
        self._last: tuple[str, int] | None = None  # a folder, and its descriptor

    def close(self) -> None:
        self.let_go()
        if not self._has_leftovers:
            with suppress(OSError):
                remove_file(self._journal)

    def _is_ours(self, path: str) -> bool:
        return any(is_within(path, root) for root in self._roots)

    def _note(self, entry: tuple[str, int, int]) -> None:
        if entry not in self._noted:
            os.makedirs(parent(self._journal), 0o700, exist_ok=True)
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
            descriptor = os.open(self._journal, flags, 0o600)
            try:
                write_all(descriptor, b"\n" + json.dumps(entry).encode())
            finally:
                os.close(descriptor)
            self._noted.add(entry)

    def _unlock(self, stack: ExitStack, path: str, descriptor: int, needs: int) -> None:
        mode = stat.S_IMODE(os.fstat(descriptor).st_mode)
        if mode & needs != needs and self._is_ours(path):
            self._note((path, mode, mode | needs))
            with suppress(PermissionError):
                os.chmod(path_to(descriptor), mode | needs)
                stack.callback(os.chmod, path_to(descriptor), mode)

    def relock(self) -> list[str]:
        """Returns the paths that an interrupted run had left unlocked."""
        relocked = []
        lines = read_text(self._journal).split("\n") if os.path.isfile(self._journal) else []
        for line in reversed(lines):
            with suppress(OSError, ValueError, TypeError, AttributeError), ExitStack() as stack:
                path, mode, unlocked = json.loads(line)
                if self._is_ours(path) and ".." not in path.split("/"):
                    found = _open(
                        stack, os.path.basename(path), stack.enter_context(self.folder(parent(path)))
                    )
                    status = os.fstat(found)
                    if stat.S_IMODE(status.st_mode) == unlocked and not stat.S_ISLNK(status.st_mode):
                        os.chmod(path_to(found), mode)
                        relocked.append(path)
        self._has_leftovers = False
        return relocked

    def _reach(self, path: str) -> int:
        """Paths come in order, so most lie in the last one's folder. The kernel tells if that has moved."""
        if (last := self._last) is not None:
            self._last = None
            if last[0] == path and os.readlink(path_to(last[1])) == path:
                return last[1]
            os.close(last[1])
        descriptor, reached = os.open("/", _ITSELF), ""
        try:
            for name in filter(None, path.split("/")):
                try:
                    inner = os.open(name, _ITSELF | os.O_DIRECTORY, dir_fd=descriptor)
                except PermissionError:
                    with ExitStack() as moment:
                        self._unlock(moment, reached, descriptor, ENTER)
                        inner = os.open(name, _ITSELF | os.O_DIRECTORY, dir_fd=descriptor)
                os.close(descriptor)
                descriptor, reached = inner, f"{reached}/{name}"
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor

    def let_go(self) -> None:
        """Of the last folder."""
        if self._last:
            os.close(self._last[1])
            self._last = None

    @contextmanager
    def folder(self, path: str, needs: int = ENTER) -> Iterator[int]:
        """Raises NotADirectoryError at a symlink."""
        descriptor = self._reach(path)
        try:
            if os.fstat(descriptor).st_mode & needs == needs:
                yield descriptor
            else:
                with ExitStack() as stack:
                    self._unlock(stack, path, descriptor, needs)
                    yield descriptor
        finally:
            self.let_go()
            if len(path) <= _LONGEST_KEPT:
                self._last = path, descriptor
            else:
                os.close(descriptor)

    def status(self, path: str) -> os.stat_result | None:
        """As the observer's disk, for which a folder that the session locked is no obstacle."""
        try:
            return _DISK.status(path)
        except PermissionError:
            with suppress(FileNotFoundError, NotADirectoryError), self.folder(parent(path)) as folder:
                return os.lstat(os.path.basename(path), dir_fd=folder)
        return None

    def names(self, folder: str) -> list[str]:
        with suppress(OSError), self.folder(folder, LIST) as descriptor:
            return os.listdir(path_to(descriptor))
        return []

    def state(self, path: str, digest: Digester) -> FileState | None:
        try:
            with self.folder(parent(path)) as folder:
                return self._state_in(folder, path, digest)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return FileState("unknown", left_out=UNREADABLE)

    def _state_in(self, folder: int, path: str, digest: Digester) -> FileState:
        name = path.rpartition("/")[2] or "."
        status = os.lstat(name, dir_fd=folder)
        state = bare_state(status.st_mode, status.st_size)
        if state.type not in ("file", "symlink"):
            return state
        try:
            try:
                return FileState(state.type, state.mode, state.size, digest(name, status, folder))
            except LeftOutError as reason:
                if str(reason) != UNREADABLE or state.mode & stat.S_IRUSR:
                    raise
            with ExitStack() as stack:
                self._unlock(stack, path, _open(stack, name, folder), stat.S_IRUSR)
                return state._replace(sha256=digest(name, status, folder))
        except LeftOutError as reason:
            return state._replace(left_out=str(reason), stamp=stamp_of(status))
