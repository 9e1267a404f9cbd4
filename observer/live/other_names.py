"""A file with several hard links changes under each, though an event names only the one that was used."""

import os
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from fumehood.observer.live.ring_event import INODE_MASK
from fumehood.observer.receipt.touched import Touched

MAX_NAMES = 1_000_000


def find_other_names(
    folders: Iterable[str], touched: Touched, changed_since_ns: int
) -> tuple[dict[str, int], bool]:
    """Each path that leads to one of its inodes, and whether the search got through all the folders."""
    inodes = touched.by_inode
    # A network filesystem can drop a name from the kernel's cache that the file still has.
    found = {path: inode for path, inode in touched.former_names.items() if _inode_at(path) == inode}
    pending, names = deque(folders), 0
    while pending:
        with suppress(OSError), os.scandir(pending.popleft()) as entries:
            for entry in entries:
                if (names := names + 1) > MAX_NAMES:
                    return found, False
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                # Another filesystem may use the same number for a file that nothing has touched.
                elif (inode := entry.inode() & INODE_MASK) in inodes and _is_newer(entry, changed_since_ns):
                    found[entry.path] = inode
    return found, True


def _is_newer(entry: os.DirEntry[str], time_ns: int) -> bool:
    try:
        return entry.stat(follow_symlinks=False).st_ctime_ns >= time_ns
    except OSError:
        return False


def _inode_at(path: str) -> int | None:
    try:
        return os.lstat(path).st_ino & INODE_MASK
    except OSError:
        return None
