"""Asks the kernel whether a session's cgroup is still under all of its programs. Needs root."""

import ctypes
import os
import struct
from ctypes import byref, c_uint32

from fumehood.probes import layout, libbpf
from fumehood.probes.pins import Pins

_MOST_PROGRAMS = 64  # the kernel's limit for one cgroup and attach type
_PROGRAM_ID = struct.Struct("4xI")  # within struct bpf_prog_info


def _check(result: int) -> None:
    if result < 0:
        raise OSError(-result, os.strerror(-result))


def _program_id(program: int) -> int:
    info = ctypes.create_string_buffer(_PROGRAM_ID.size)
    _check(libbpf.library().bpf_obj_get_info_by_fd(program, info, byref(c_uint32(len(info)))))
    return int(_PROGRAM_ID.unpack(info.raw)[0])


def _attached_ids(cgroup: int, attach_type: int) -> list[int]:
    ids, count = (c_uint32 * _MOST_PROGRAMS)(), c_uint32(_MOST_PROGRAMS)
    _check(libbpf.library().bpf_prog_query(cgroup, attach_type, 0, byref(c_uint32()), ids, byref(count)))
    return ids[: count.value]


def has_programs(folder: str) -> bool:
    """Of anyone's, attached to that very cgroup: for packets, sockets, devices, binds or connects."""
    cgroup = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return any(_attached_ids(cgroup, attach_type) for attach_type in (0, 1, 2, 6, 8, 9, 10, 11))
    finally:
        os.close(cgroup)


def _has_own_programs(pins: Pins, cgroup: int) -> bool:
    """False too if the shared programs do not know the cgroup."""
    with pins.opened("maps/sessions") as sessions:
        entry = libbpf.lookup(sessions, struct.pack("Q", os.fstat(cgroup).st_ino), layout.SESSION.size)
    if not entry:
        return False
    is_audited, limits_network = layout.SESSION.unpack(entry)[4:6]
    for path, attach_type in pins.cgroup_programs(is_limited=limits_network and not is_audited):
        with pins.opened(path) as program:
            if _program_id(program) not in _attached_ids(cgroup, attach_type):
                return False
    return True


def is_covered(pins: Pins, cgroup_folder: str) -> bool:
    """The shared programs are attached and know the cgroup, and the socket programs are on it."""
    try:
        cgroup = os.open(cgroup_folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            return pins.is_attached() and _has_own_programs(pins, cgroup)
        finally:
            os.close(cgroup)
    except FileNotFoundError:
        return False
