"""A cgroup of v2 with its descendants, as anyone may read them. Any of them may go at any moment."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from fumehood.base.files import read_text

# As in ID, docker-ID.scope, libpod-ID.scope and cri-containerd-ID.scope.
_CONTAINER = r"(?<![^/-])(?<!conmon-)([0-9a-f]{64})(?:\.scope)?(?![^/])"
_MONITORS = ("conmon", "libpod-conmon")


def container_in(path: str) -> str | None:
    """The id of the innermost container that a cgroup is part of, by the names that engines give."""
    found: list[str] = re.findall(_CONTAINER, path)
    return found[-1] if found else None


class CgroupTree:
    def __init__(self, folder: str, *, has_monitors: bool = False) -> None:
        """With `has_monitors`, those that Podman puts beside its containers are left out."""
        self.folder, self._left_out = folder, _MONITORS if has_monitors else ()

    def walk(self) -> Iterator[tuple[str, int]]:
        """Each folder with its id. Its children are listed only once the caller has had it."""
        pending = [self.folder]
        while pending:
            with suppress(OSError):
                yield (folder := pending.pop()), os.stat(folder).st_ino
                with os.scandir(folder) as entries:
                    pending += (
                        e.path for e in entries if e.is_dir() and not e.name.startswith(self._left_out)
                    )

    def processes(self) -> dict[int, str]:
        """By pid, the folder of each one's cgroup."""
        found: dict[int, str] = {}
        for folder, _ in self.walk():
            with suppress(OSError):
                found |= dict.fromkeys(map(int, read_text(f"{folder}/cgroup.procs").split()), folder)
        found.pop(0, None)  # in a pid namespace that is out of sight
        return found

    def _figure(self, name: str, key: str) -> int:
        with suppress(OSError, ValueError):
            words = read_text(f"{self.folder}/{name}").split()
            return int(words[words.index(key) + 1])
        return 0

    def is_populated(self) -> bool:
        return bool(self._figure("cgroup.events", "populated"))

    def is_frozen(self) -> bool:
        return bool(self._figure("cgroup.events", "frozen"))

    def cpu_microseconds(self) -> int:
        return self._figure("cpu.stat", "usage_usec")
