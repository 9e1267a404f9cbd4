"""Reaches paths in a root without passing through any symlink, whatever a session left there."""

import os
import stat
from collections.abc import Callable

from fumehood.base.paths import parent
from fumehood.observer.snapshot.capture import UNREADABLE, LeftOutError
from fumehood.observer.snapshot.index import bare_state, stamp_of
from fumehood.observer.snapshot.states import FileState

_FOLDER = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW

# Gives a file's digest, from its name, its status and its folder's descriptor. Raises LeftOutError.
Digester = Callable[[str, os.stat_result, int], str]


def open_folder(path: str, on_the_way: Callable[[str, int], None] | None = None) -> int:
    """Raises NotADirectoryError at a symlink."""
    descriptor, reached = os.open("/", _FOLDER), ""
    try:
        for name in filter(None, path.split("/")):
            inner = os.open(name, _FOLDER, dir_fd=descriptor)
            os.close(descriptor)
            descriptor, reached = inner, f"{reached}/{name}"
            if on_the_way:
                on_the_way(reached, descriptor)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def state_on_disk(path: str, digest: Digester) -> FileState | None:
    try:
        folder = open_folder(parent(path))
        try:
            return _state_in(folder, os.path.basename(path) or ".", digest)
        finally:
            os.close(folder)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return FileState("unknown", left_out=UNREADABLE)


def _state_in(folder: int, name: str, digest: Digester) -> FileState:
    status = os.lstat(name, dir_fd=folder)
    state = bare_state(status.st_mode, status.st_size)
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
        return state
    try:
        return state._replace(sha256=digest(name, status, folder))
    except LeftOutError as reason:
        return state._replace(left_out=str(reason), stamp=stamp_of(status))
