"""One session's entry in the shared programs: from here on the kernel judges and reports its cgroup."""

import os
import struct

from fumehood.probes import layout, libbpf
from fumehood.probes.pins import Pins, locked
from fumehood.probes.ring import Ring


class ProbeRegistration:
    def __init__(
        self,
        pins: Pins,
        cgroup: str,
        init_pid: int,
        rule_table: bytes,
        ring_size: int,
        *,
        audit: bool,
        limits_network: bool,
    ) -> None:
        self.ring = Ring(ring_size)
        self._cgroup_id = os.stat(cgroup).st_ino
        self._key = struct.pack("Q", self._cgroup_id)
        self._pins = pins
        folder = os.open(cgroup, os.O_RDONLY | os.O_DIRECTORY)
        try:
            with locked():
                # Until a session has entered, another version's `reap` takes the programs for unused.
                if not pins.is_loaded():
                    pins.load()
                self._enter(pins, init_pid, audit, limits_network)
                self.set_rules(rule_table)
                pins.attach()
            pins.attach_to_cgroup(folder, is_limited=limits_network and not audit)
        finally:
            os.close(folder)
        self._processes = pins.open("maps/processes")
        self._hooks = [pins.open(f"hooks/{name}") for name in pins.names("hooks")]
        self._missed_before = self._missed_runs()

    def _enter(self, pins: Pins, init_pid: int, *switches: bool) -> None:
        self._sessions = pins.open("maps/sessions")
        pid_namespace = os.stat("/proc/self/ns/pid").st_ino
        libbpf.update(
            self._sessions, self._key, layout.SESSION.pack(0, 0, init_pid, pid_namespace, *switches)
        )
        self._set_inner_map("rings", self.ring.fileno())

    def _set_inner_map(self, name: str, inner: int) -> None:
        with self._pins.opened(f"maps/{name}") as outer:
            libbpf.update(outer, self._key, struct.pack("I", inner))

    def set_rules(self, table: bytes) -> None:
        """In one step: each walk sees the old table or the new."""
        page_size = layout.TABLE_PAGE_CELLS * layout.CELL.size
        pages = -(-len(table) // page_size)
        rules = libbpf.create_map(libbpf.MAP_ARRAY, 4, page_size, pages, libbpf.INNER_MAP)
        try:
            libbpf.fill_array(rules, table.ljust(pages * page_size, b"\0"), pages)
            self._set_inner_map("rules", rules)
        finally:
            os.close(rules)

    def set_addresses(self, table: dict[bytes, int]) -> None:
        addresses = libbpf.create_map(libbpf.MAP_HASH, layout.ADDRESS_KEY.size, 4, len(table))
        try:
            for key, reach in table.items():
                libbpf.update(addresses, key, struct.pack("I", reach))
            self._set_inner_map("addresses", addresses)
        finally:
            os.close(addresses)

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
