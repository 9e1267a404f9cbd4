"""What a supervisor reads of its session in the kernel. Root opens it all, so this needs no privilege."""

import struct
from collections.abc import Sequence

from fumehood.probes import layout, libbpf
from fumehood.probes.ring import Ring


class ProbeReader:
    def __init__(self, cgroup_id: int, ring_size: int, descriptors: Sequence[int]) -> None:
        """Takes those of `ProbeRegistration.open_for_reader`."""
        ring, self._sessions, self._processes, *self._hooks = descriptors
        self.ring = Ring(ring, ring_size)
        self._cgroup_id, self._key = cgroup_id, struct.pack("Q", cgroup_id)
        self._missed_before = self._missed_runs()

    def _missed_runs(self) -> int:
        return sum(map(libbpf.missed_runs, self._hooks))

    def lost_events(self) -> int:
        """Includes runs that the kernel skipped for recursion, although they may have been no session's."""
        entry = libbpf.lookup(self._sessions, self._key, layout.SESSION.size)
        counted: int = layout.SESSION.unpack(entry)[0] if entry else 0
        return counted + self._missed_runs() - self._missed_before

    def exec_count(self) -> int:
        entry = libbpf.lookup(self._sessions, self._key, layout.SESSION.size)
        count: int = layout.SESSION.unpack(entry)[1] if entry else 0
        return count

    def exec_id(self, pid: int) -> int | None:
        """The exec that a live process is, or is a fork of."""
        key = layout.PROCESS_KEY.pack(self._cgroup_id, pid)
        entry = libbpf.lookup(self._processes, key, layout.PROCESS.size)
        return (layout.PROCESS.unpack(entry)[0] or None) if entry else None
