"""The few libbpf calls that Fumehood makes. A failure is an OSError."""

import ctypes
import os
import struct
from collections.abc import Iterator
from ctypes import c_char_p, c_int, c_void_p
from functools import cache
from typing import Any

from fumehood.base.errors import FumehoodError

MAP_HASH = 1
MAP_ARRAY = 2
MAP_RING = 27
INNER_MAP = 1 << 12
_ALLOW_MULTI = 2
_PERF_EVENT_LINK = 41
_READ_ONLY = 1 << 3
_BTF_FUNCTION = 12
_RECURSION_MISSES = struct.Struct("208xQ")  # within struct bpf_prog_info

_RETURN_POINTERS = (
    "bpf_object__open_mem",
    "bpf_object__next_program",
    "bpf_object__find_map_by_name",
    "btf__load_vmlinux_btf",
    "btf__type_by_id",
)


@cache
def library() -> ctypes.CDLL:
    try:
        libbpf = ctypes.CDLL("libbpf.so.1", use_errno=True)
        _ = libbpf.bpf_obj_get_opts
    except (OSError, AttributeError) as error:
        raise FumehoodError(
            f"libbpf 1.1 or later cannot be loaded ({error})",
            "Install it: `apt install libbpf1` on Debian and Ubuntu, `dnf install libbpf` on Fedora.",
        ) from None
    for name in _RETURN_POINTERS:
        getattr(libbpf, name).restype = c_void_p
    libbpf.bpf_program__name.restype = libbpf.bpf_program__section_name.restype = c_char_p
    if not os.environ.get("FUMEHOOD_TRACEBACK"):
        libbpf.libbpf_set_print(None)
    return libbpf


def _call(name: str, *arguments: Any, subject: str = "") -> int:
    result: int | None = getattr(library(), name)(*arguments)
    if result is None or result < 0:
        number = ctypes.get_errno() if result is None else -result
        raise OSError(number, os.strerror(number), f"{name} {subject}".rstrip())
    return result


def pin(descriptor: int, path: str) -> None:
    _call("bpf_obj_pin", descriptor, os.fsencode(path), subject=path)


def open_pinned(path: str) -> int:
    return _call("bpf_obj_get", os.fsencode(path), subject=path)


def open_pinned_to_read(path: str) -> int:
    options = struct.pack("QI4x", 16, _READ_ONLY)  # struct bpf_obj_get_opts
    return _call("bpf_obj_get_opts", os.fsencode(path), options, subject=path)


def attach_hook(program: int) -> int:
    """Attaches a tracepoint, LSM or fexit program for as long as the returned link lives."""
    return _call("bpf_raw_tracepoint_open", None, program)


def attach_to_perf_event(program: int, event: int) -> int:
    return _call("bpf_link_create", program, event, _PERF_EVENT_LINK, None)


def attach_to_cgroup(program: int, cgroup: int, attach_type: int) -> None:
    """Lasts until the cgroup is removed."""
    _call("bpf_prog_attach", program, cgroup, attach_type, _ALLOW_MULTI)


def detach_from_cgroup(program: int, cgroup: int, attach_type: int) -> None:
    _call("bpf_prog_detach2", program, cgroup, attach_type)


def missed_runs(program: int) -> int:
    info = ctypes.create_string_buffer(_RECURSION_MISSES.size)
    _call("bpf_obj_get_info_by_fd", program, info, ctypes.byref(c_int(len(info))))
    return int(_RECURSION_MISSES.unpack(info.raw)[0])


def create_map(kind: int, key_size: int, value_size: int, entries: int, flags: int = 0) -> int:
    options = struct.pack("Q20xI16x", 48, flags)  # struct bpf_map_create_opts
    return _call("bpf_map_create", kind, b"fumehood", key_size, value_size, entries, options)


def fill_array(array: int, values: bytes, count: int) -> None:
    keys = struct.pack(f"{count}I", *range(count))
    _call("bpf_map_update_batch", array, keys, values, ctypes.byref(c_int(count)), None)


def update(table: int, key: bytes, value: bytes) -> None:
    _call("bpf_map_update_elem", table, key, value, ctypes.c_uint64(0))


def lookup(table: int, key: bytes, size: int) -> bytes | None:
    value = ctypes.create_string_buffer(size)
    try:
        _call("bpf_map_lookup_elem", table, key, value)
    except FileNotFoundError:
        return None
    return value.raw


def delete(table: int, key: bytes) -> None:
    try:
        _call("bpf_map_delete_elem", table, key)
    except FileNotFoundError:
        return


def keys(table: int, key_size: int) -> Iterator[bytes]:
    """If the latest one is deleted meanwhile, the kernel begins again."""
    key, following = None, ctypes.create_string_buffer(key_size)
    while True:
        try:
            _call("bpf_map_get_next_key", table, key, following)
        except FileNotFoundError:
            return
        yield (key := following.raw)


class KernelTypes:
    """The running kernel's BTF."""

    def __init__(self) -> None:
        self._handle = c_void_p(_call("btf__load_vmlinux_btf"))

    def argument_count(self, function: str) -> int | None:
        """None if the kernel has no such function."""
        found = library().btf__find_by_name_kind(self._handle, function.encode(), _BTF_FUNCTION)
        if found < 0:
            return None
        _, _, prototype = self._type(found)
        return self._type(prototype)[1] & 0xFFFF

    def _type(self, number: int) -> tuple[int, ...]:
        return struct.unpack("III", ctypes.string_at(_call("btf__type_by_id", self._handle, number), 12))

    def close(self) -> None:
        library().btf__free(self._handle)


class Program:
    def __init__(self, address: int) -> None:
        self._handle = c_void_p(address)
        self.name: str = library().bpf_program__name(self._handle).decode()
        self.section: str = library().bpf_program__section_name(self._handle).decode()
        self.attach_type = _call("bpf_program__expected_attach_type", self._handle)

    def set_type(self, kind: int, attach_type: int) -> None:
        _call("bpf_program__set_type", self._handle, kind)
        _call("bpf_program__set_expected_attach_type", self._handle, attach_type)
        self.attach_type = attach_type

    def leave_out(self) -> None:
        _call("bpf_program__set_autoload", self._handle, False)

    def descriptor(self) -> int:
        return _call("bpf_program__fd", self._handle)


class Object:
    """A compiled BPF object. Closing it frees all that was not pinned."""

    def __init__(self, code: bytes) -> None:
        self._code = code
        self._handle = c_void_p(_call("bpf_object__open_mem", code, ctypes.c_size_t(len(code)), None))

    def programs(self) -> Iterator[Program]:
        address = None
        while address := library().bpf_object__next_program(self._handle, c_void_p(address)):
            yield Program(address)

    def _map(self, name: str) -> c_void_p:
        return c_void_p(_call("bpf_object__find_map_by_name", self._handle, name.encode(), subject=name))

    def resize_map(self, name: str, entries: int) -> None:
        _call("bpf_map__set_max_entries", self._map(name), entries)

    def map_descriptor(self, name: str) -> int:
        return _call("bpf_map__fd", self._map(name))

    def load(self) -> None:
        _call("bpf_object__load", self._handle)

    def close(self) -> None:
        library().bpf_object__close(self._handle)
