"""A sorted list that is held compressed, for more items than should be in memory as objects."""

import heapq
import marshal
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")
_IN_A_RUN, _IN_A_BLOCK = 16_384, 128


class SortedSpool(Generic[_T]):
    """Of built-in values. It can be read any number of times."""

    def __init__(self, items: Iterable[_T], key: Callable[[_T], Any], in_a_run: int = _IN_A_RUN) -> None:
        self._key, self._count = key, 0
        self._runs: list[list[bytes]] = []
        remaining = iter(items)
        while len(run := sorted(islice(remaining, in_a_run), key=key)) == in_a_run:
            blocks: Iterator[Any] = (run[at : at + _IN_A_BLOCK] for at in range(0, in_a_run, _IN_A_BLOCK))
            self._runs.append([zlib.compress(marshal.dumps(block), 1) for block in blocks])
            self._count += in_a_run
            run.clear()
        self._rest = run

    def __len__(self) -> int:
        return self._count + len(self._rest)

    def __iter__(self) -> Iterator[_T]:
        runs = (chain.from_iterable(map(marshal.loads, map(zlib.decompress, run))) for run in self._runs)
        return iter(heapq.merge(*runs, self._rest, key=self._key))
