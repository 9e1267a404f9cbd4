"""The kernel's BPF objects, by way of the bpf system call and none of Fumehood's code."""

import ctypes
import os
import struct

from tests.footprint import PINS

_SYS_BPF = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(b"bpf")
_LOOKUP, _OBJECT_GET = 1, 7
_NEXT_ID = {"programs": 11, "maps": 12, "links": 31}
_libc = ctypes.CDLL(None, use_errno=True)


def _bpf(command, attributes):
    """None for ENOENT."""
    buffer = ctypes.create_string_buffer(attributes, 64)
    result = _libc.syscall(_SYS_BPF, command, buffer, len(buffer))
    if result >= 0:
        return result, buffer.raw
    assert ctypes.get_errno() == 2, os.strerror(ctypes.get_errno())
    return None


def ids(kind):
    found, last = set(), 0
    while answer := _bpf(_NEXT_ID[kind], struct.pack("I", last)):
        last = struct.unpack_from("I", answer[1], 4)[0]
        found.add(last)
    return found


def _lookup(path, cgroup_id):
    name = ctypes.create_string_buffer(os.fsencode(path))
    key, value = ctypes.c_uint64(cgroup_id), ctypes.create_string_buffer(256)
    if not (opened := _bpf(_OBJECT_GET, struct.pack("Q", ctypes.addressof(name)))):
        return None
    try:
        found = _bpf(_LOOKUP, struct.pack("IQQ", opened[0], ctypes.addressof(key), ctypes.addressof(value)))
    finally:
        os.close(opened[0])
    return struct.unpack_from("I", value)[0] if found else None


def entries(pins, cgroup_id):
    """A session's entries in the shared maps. Those of `rings` and `rules` are the ids of its own maps."""
    found = {name: _lookup(PINS / pins / "maps" / name, cgroup_id) for name in ("sessions", "rings", "rules")}
    return {name: value for name, value in found.items() if value is not None}
