"""Reads a log that has just ended, without the stretches that its writer knows to be file events alone."""

import io
import os
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

from fumehood.observer.log.reader import LogReader

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class _Remainder(io.RawIOBase):
    def __init__(self, descriptor: int, stretches: Iterable[list[int]]) -> None:
        self._descriptor, self._stretches, self._position = descriptor, deque(stretches), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        stretches, view = self._stretches, memoryview(buffer)
        while stretches and stretches[0][0] == self._position:
            self._position = stretches.popleft()[1]
        if stretches:
            view = view[: stretches[0][0] - self._position]
        count = os.preadv(self._descriptor, [view], self._position)
        self._position += count
        return count


def abridged(descriptor: int, stretches: Iterable[list[int]], name: str) -> LogReader:
    reader = LogReader(io.BufferedReader(_Remainder(descriptor, stretches)), name, checks_chain=False)
    reader.has_ended = reader.is_abridged = True
    return reader
