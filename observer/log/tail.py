"""Reads what has been added to a live log since the last look, and never waits."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fumehood.observer.log.reader import LogReader, known_event

if TYPE_CHECKING:
    from fumehood.observer.events import Event

_STEP_BYTES = 256 << 10


class LogTail:
    """For a log in the state folder. It holds no descriptor, since one process may follow very many."""

    def __init__(self, path: str) -> None:
        """Raises OSError or FumehoodError."""
        self.path = path
        with open(path, "rb") as file:
            self.header = LogReader(file, path, checks_chain=False).header
        self._offset, self._unfinished = 0, b""

    def steps_behind(self) -> int:
        try:
            return math.ceil(max(0, os.stat(self.path).st_size - self._offset) / _STEP_BYTES)
        except OSError:
            return 0

    def step(self, *, skip: tuple[str, ...] = ()) -> Iterator[Event]:
        """The next events, but so few that the caller stays responsive. Raises OSError."""
        with open(self.path, "rb", buffering=0) as file:
            data = os.pread(file.fileno(), _STEP_BYTES, self._offset)
        self._offset += len(data)
        whole, _, self._unfinished = (self._unfinished + data).rpartition(b"\n")
        prefixes = tuple(f'{{"kind":"{kind}",' for kind in ("header", *skip))
        lines = (line for line in whole.decode(errors="replace").split("\n") if not line.startswith(prefixes))
        return filter(None, (known_event(f"{line}\n") for line in lines if line))
