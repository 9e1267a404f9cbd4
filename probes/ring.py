"""Reads a BPF ring buffer through its mapping, with no call into libbpf for each record."""

import mmap
import os
from _thread import allocate_lock

# A record is its length, four unused bytes, and its content, padded to eight. The probes discard none.
# Until it is finished, its length has the top bit set.
FRAME_BYTES = 8
BATCH_BYTES = 128 << 10  # more than the longest record


class Ring:
    def __init__(self, descriptor: int, size: int) -> None:
        self._descriptor, self._size = descriptor, size
        page = mmap.PAGESIZE
        # The kernel maps the data twice in a row, so that no batch wraps.
        length = page + size + min(size, BATCH_BYTES)
        self._data = mmap.mmap(self._descriptor, length, prot=mmap.PROT_READ, offset=page)
        # Through a typed view, each position is read or written in one access.
        self._consumed = memoryview(mmap.mmap(self._descriptor, page)).cast("Q")
        self._produced = memoryview(self._data).cast("Q")
        self._lock = allocate_lock()
        self._lock.acquire()

    def _fence(self) -> None:
        """arm64 reorders plain accesses to memory, but none across a release that an acquire follows."""
        self._lock.release()
        self._lock.acquire()

    def fileno(self) -> int:
        return self._descriptor

    def backlog(self) -> int:
        return self._produced[0] - self._consumed[0]

    def peek(self) -> bytes:
        """A batch of the oldest records. The last may be cut, and any may be marked as unfinished."""
        start = mmap.PAGESIZE + self._consumed[0] % self._size
        end = start + min(self.backlog(), BATCH_BYTES)
        self._fence()
        batch = self._data[start:end]
        self._fence()
        # A copy may read a record's content before it is there, and its length once that says it is.
        while batch != (again := self._data[start:end]):
            batch = again
            self._fence()
        return batch

    def release(self, size: int) -> None:
        self._fence()
        self._consumed[0] += size


def default_size() -> int:
    """The ring is pinned memory, so a small host gets a small one."""
    memory = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
    return 8 << 20 if memory > 6 << 30 else 4 << 20
