"""One session's entry in the shared programs: from here on the kernel judges and reports its cgroup."""

import os
import struct

from fumehood.probes import layout, libbpf
from fumehood.probes.pins import Pins, locked


def create_ring(size: int) -> int:
    return libbpf.create_map(libbpf.MAP_RING, 0, 0, size)


class ProbeRegistration:
    def __init__(
        self,
        pins: Pins,
        cgroup: str,
        init_pid: int,
        rule_table: bytes,
        ring: int,
        *,
        audit: bool,
        limits_network: bool,
        reads: int,
        network: bytes,
    ) -> None:
        self._ring = ring
        self.pins, self.session_id = pins, os.stat(cgroup).st_ino
        self._key = struct.pack("Q", self.session_id)
        folder = os.open(cgroup, os.O_RDONLY | os.O_DIRECTORY)
        try:
            with locked():
                # Until a session has entered, another version's `reap` takes the programs for unused.
                if not pins.is_loaded():
                    pins.load()
                self._enter(pins, init_pid, audit, limits_network, reads, network)
                self.set_rules(rule_table)
                pins.attach()
            pins.attach_to_cgroup(folder, is_limited=limits_network and not audit)
        finally:
            os.close(folder)

    def _enter(self, pins: Pins, init_pid: int, *fields: int | bytes) -> None:
        pid_namespace = os.stat("/proc/self/ns/pid").st_ino
        entry = layout.SESSION.pack(0, 0, init_pid, pid_namespace, *fields, self.session_id, 0, 0)
        pins.enter(self.session_id, entry)
        self._set_inner_map("rings", self._ring)

    def _set_inner_map(self, name: str, inner: int, *, for_followed: bool = False) -> None:
        key = struct.pack("Q", self.session_id | layout.FOR_FOLLOWED * for_followed)
        with self.pins.opened(f"maps/{name}") as outer:
            libbpf.update(outer, key, struct.pack("I", inner))

    def set_rules(self, table: bytes, *, for_followed: bool = False) -> None:
        """In one step: each walk sees the old table or the new."""
        page_size = layout.TABLE_PAGE_CELLS * layout.CELL.size
        pages = -(-len(table) // page_size)
        rules = libbpf.create_map(libbpf.MAP_ARRAY, 4, page_size, pages, libbpf.INNER_MAP)
        try:
            libbpf.fill_array(rules, table.ljust(pages * page_size, b"\0"), pages)
            self._set_inner_map("rules", rules, for_followed=for_followed)
        finally:
            os.close(rules)

    def set_name_filter(self, bits: bytes) -> None:
        """Until then, each read is passed on."""
        with self.pins.opened("maps/name_filters") as filters:
            libbpf.update(filters, self._key, bits.ljust(layout.FILTER_BITS // 8, b"\0"))

    def set_addresses(self, table: dict[bytes, int], *, for_followed: bool = False) -> None:
        addresses = libbpf.create_map(libbpf.MAP_HASH, layout.ADDRESS_KEY.size, 4, len(table) or 1)
        try:
            for key, reach in table.items():
                libbpf.update(addresses, key, struct.pack("I", reach))
            self._set_inner_map("addresses", addresses, for_followed=for_followed)
        finally:
            os.close(addresses)

    def open_for_reader(self) -> list[int]:
        """The ring, two shared maps that cannot be changed through these, and the programs."""
        maps = (self.pins.open_to_read(f"maps/{name}") for name in ("sessions", "processes"))
        # The programs for outcomes count their own losses, so their skipped runs do not matter.
        names = (name for name in self.pins.names("hooks") if not name.endswith("_outcome"))
        return [self._ring, *maps, *(self.pins.open(f"hooks/{name}") for name in names)]
