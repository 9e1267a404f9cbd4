"""The real disk, as the observer looks at it. Paths may be longer than the kernel takes in one call."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_SAFE_CHARACTERS = 1000  # of up to four bytes each


@contextmanager
def _shortened(path: str) -> Iterator[tuple[str, int | None]]:
    folder = None
    with ExitStack() as opened:
        while len(path) > _SAFE_CHARACTERS:
            cut = path.rindex("/", 1, _SAFE_CHARACTERS)
            folder = os.open(path[:cut], os.O_PATH | os.O_DIRECTORY, dir_fd=folder)
            opened.callback(os.close, folder)
            path = path[cut + 1 :]
        yield path, folder


class HostDisk:
    def status(self, path: str) -> os.stat_result | None:
        try:
            if len(path) <= _SAFE_CHARACTERS:
                return os.lstat(path)
            with _shortened(path) as (rest, folder):
                return os.lstat(rest, dir_fd=folder)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def mode(self, path: str) -> int:
        """Zero if nothing is there, or it is out of reach."""
        try:
            status = self.status(path)
        except OSError:
            return 0
        return status.st_mode if status else 0

    def permits(self, path: str, access: int) -> bool:
        try:
            with _shortened(path) as (rest, folder):
                return os.access(rest, access, dir_fd=folder, effective_ids=True)
        except OSError:
            return False

    def names(self, folder: str) -> list[str]:
        try:
            with _shortened(folder) as (rest, above):
                descriptor = os.open(rest, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
        except OSError:
            return []
        try:
            return os.listdir(descriptor)
        finally:
            os.close(descriptor)
