"""Reads a BPF ring buffer through its mapping, with no call into libbpf for each record."""

import mmap
import os
import struct

from fumehood.probes import libbpf

_HEADER = struct.Struct("<I4x")
_UNFINISHED = 1 << 31
_DISCARDED = 1 << 30


class Ring:
    def __init__(self, size: int) -> None:
        self._size = size
        self._descriptor = libbpf.create_map(libbpf.MAP_RING, 0, 0, size)
        page = mmap.PAGESIZE
        # The kernel maps the data twice in a row, so that no record wraps.
        self._data = mmap.mmap(self._descriptor, page + 2 * size, prot=mmap.PROT_READ, offset=page)
        # Through a typed view, each position is read or written in one access.
        self._consumed = memoryview(mmap.mmap(self._descriptor, page)).cast("Q")
        self._produced = memoryview(self._data).cast("Q")

    def fileno(self) -> int:
        return self._descriptor

    def backlog(self) -> int:
        return self._produced[0] - self._consumed[0]

    def take(self, most_bytes: int) -> list[bytes]:
        """The oldest finished records, up to about `most_bytes` of them."""
        position = self._consumed[0]
        start = mmap.PAGESIZE + position % self._size
        end = start + min(self._produced[0] - position, most_bytes)
        records = []
        data, unpack, offset = self._data, _HEADER.unpack_from, start
        while offset < end:
            (length,) = unpack(data, offset)
            if length & _UNFINISHED:
                break
            offset += _HEADER.size
            if length & _DISCARDED:
                length ^= _DISCARDED
            else:
                records.append(data[offset : offset + length])
            offset += (length + 7) & ~7
        self._consumed[0] = position + offset - start
        return records


def default_size() -> int:
    """The ring is pinned memory, so a small host gets a small one."""
    memory = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
    return 16 << 20 if memory > 6 << 30 else 4 << 20
