"""A file with several hard links changes under each, though an event names only the one that was used."""

import os
from collections import deque
from collections.abc import Collection, Iterable
from contextlib import suppress

MAX_NAMES = 1_000_000
# An event has room for this much of an inode's number.
INODE_MASK = 0xFFFFFFFF


def find_other_names(
    folders: Iterable[str], inodes: Collection[int], changed_since_ns: int
) -> tuple[dict[str, int], bool]:
    """Each path that leads to one of the inodes, and whether the search got through all the folders."""
    found: dict[str, int] = {}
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
