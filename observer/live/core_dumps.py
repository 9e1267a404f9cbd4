"""Finds the file that a crash left, for the back end whose probes see only system calls."""

import glob
import os
import re
from contextlib import suppress

from fumehood.base.files import read_text, real_path

_RECENT_NS = 2 * 10**9


def core_pattern() -> str | None:
    """As core(5) describes it. None if dumps go to a program or a socket, and so to no file of a session."""
    with suppress(OSError):
        pattern = read_text("/proc/sys/kernel/core_pattern").removesuffix("\n")
        if "%p" not in pattern and read_text("/proc/sys/kernel/core_uses_pid").strip() != "0":
            pattern += ".%p"
        return None if pattern.startswith(("|", "@")) else pattern
    return None


class CoreDumps:
    def __init__(self) -> None:
        self._told: set[tuple[str, int]] = set()

    def find(self, folder: str, time_ns: int) -> str | None:
        """A fixed name needs no look at the disk, where the session may already have moved the file."""
        if not (pattern := core_pattern()):
            return None
        if "%" not in pattern:
            holder, name = os.path.split(os.path.join(folder, pattern))
            return os.path.join(real_path(holder) or holder, name)
        wildcard = "*".join(map(glob.escape, re.split("%.", pattern)))
        recent = set()
        for path in glob.iglob(os.path.join(glob.escape(folder), wildcard)):
            with suppress(OSError):
                if abs((written := os.lstat(path).st_mtime_ns) - time_ns) < _RECENT_NS:
                    recent.add((real_path(path) or path, written))
        found = min(recent - self._told, key=lambda each: abs(each[1] - time_ns), default=None)
        self._told.update([found] if found else ())
        return found[0] if found else None
