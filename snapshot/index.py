"""A root as it was at one moment. An entry is one short text, so that 100,000 of them load at once."""

import json
import os
import stat
from collections.abc import Iterator

from fumehood.base.paths import ancestors, parent
from fumehood.observer.receipt.file_states import FileState

# By folder and name: "MODE SIZE MTIME CTIME INODE CONTENT", where CONTENT is a digest, or "!" and a reason.
Index = dict[str, dict[str, str]]
LEFT_OUT = "!"
_TYPES = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "symlink", stat.S_IFIFO: "fifo"}


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_mode} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino} "


def bare_state(mode: int, size: int) -> FileState:
    kind = _TYPES.get(stat.S_IFMT(mode), "other")
    return FileState(kind, stat.S_IMODE(mode), size if kind in ("file", "symlink") else 0)


def parse_index(data: bytes | None) -> Index | None:
    try:
        index = json.loads(data or b"")
    except (ValueError, RecursionError):
        return None
    return (
        index if isinstance(index, dict) and all(isinstance(each, dict) for each in index.values()) else None
    )


def digests_in(index: Index) -> Iterator[str]:
    contents = (str(entry).rpartition(" ")[2] for entries in index.values() for entry in entries.values())
    return (content for content in contents if len(content) == 64)


def inodes_in(index: Index) -> Iterator[tuple[str, int]]:
    """Of the files and the symlinks."""
    for folder, entries in index.items():
        for name, entry in entries.items():
            if inode := int(entry.split(" ", 5)[4]):
                yield f"{folder.rstrip('/')}/{name}", inode


def inode_in(index: Index, path: str) -> int:
    """Zero if it has none."""
    entry = index.get(parent(path), {}).get(os.path.basename(path))
    return int(entry.split(" ", 5)[4]) if entry else 0


def state_in(index: Index, path: str) -> FileState | None:
    """For a path in the index's root, or the root itself."""
    entries = index.get(parent(path))
    if entries is None:
        # Either no folder was there, or the snapshot did not enter it.
        above = next(each for each in ancestors(path) if parent(each) in index)
        holder = state_in(index, above)
        return (
            FileState("unknown", left_out=holder.left_out)
            if holder and holder.left_out and holder.type in ("folder", "unknown")
            else None
        )
    if (entry := entries.get(os.path.basename(path))) is None:
        return None
    mode, size, *_, content = entry.split(" ", 5)
    state = bare_state(int(mode), int(size))
    if content.startswith(LEFT_OUT):
        stamp = entry.removesuffix(content)
        return state._replace(type=state.type if int(mode) else "unknown", left_out=content[1:], stamp=stamp)
    return state._replace(sha256=content or None)
