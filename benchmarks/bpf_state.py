"""What the kernel says of BPF programs: which are attached, how often they ran, and for how long."""

import ctypes
import os
import re
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from fumehood.probes import libbpf
from fumehood.probes.pins import Pins

_PROGRAM = struct.Struct("4xI12xI40x16s112xQQ")  # within struct bpf_prog_info
_LINKED_PROGRAM = struct.Struct("8xI")  # within struct bpf_link_info
_STATS_RUN_TIME = 0


class Program(NamedTuple):
    id: int
    name: str
    nanoseconds: int
    runs: int
    instructions: int  # as loaded, with its functions; a run takes only some


def _call(name: str, *arguments: object) -> int:
    result: int = getattr(libbpf.library(), name)(*arguments)
    if result < 0:
        raise OSError(-result, os.strerror(-result), name)
    return result


@contextmanager
def _opened(call: str, argument: int) -> Iterator[int]:
    descriptor = _call(call, argument)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _info(descriptor: int, layout: struct.Struct) -> bytes:
    info = ctypes.create_string_buffer(layout.size)
    _call("bpf_obj_get_info_by_fd", descriptor, info, ctypes.byref(ctypes.c_uint32(layout.size)))
    return info.raw


def _describe(descriptor: int) -> Program:
    number, size, name, nanoseconds, runs = _PROGRAM.unpack(_info(descriptor, _PROGRAM))
    return Program(number, name.rstrip(b"\0").decode(), nanoseconds, runs, size // 8)


def pinned_programs(pins: Pins) -> list[Program]:
    programs = []
    for part in ("hooks", "cgroup", "limited"):
        for name in pins.names(part):
            with pins.opened(f"{part}/{name}") as descriptor:
                program = _describe(descriptor)
            # The kernel cuts a name at 15 characters. A hook's pin has it whole.
            programs.append(program._replace(name=name) if part == "hooks" else program)
    return programs


def programs_held_by(pid: int) -> list[Program]:
    held = "".join(path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir())
    numbers = set(map(int, re.findall(r"^prog_id:\s*(\d+)", held, re.MULTILINE)))
    with ExitStack() as stack:
        return [_describe(stack.enter_context(_opened("bpf_prog_get_fd_by_id", each))) for each in numbers]


def linked_programs() -> set[int]:
    """The ids of the programs that have a link, pinned or not."""
    link = ctypes.c_uint32()
    programs: set[int] = set()
    while True:
        try:
            _call("bpf_link_get_next_id", link.value, ctypes.byref(link))
        except FileNotFoundError:
            return programs
        # It may have gone since, or be half made.
        with (
            suppress(FileNotFoundError, BlockingIOError),
            _opened("bpf_link_get_fd_by_id", link.value) as opened,
        ):
            programs.update(_LINKED_PROGRAM.unpack(_info(opened, _LINKED_PROGRAM)))


@contextmanager
def counting() -> Iterator[None]:
    """The kernel times each run while this descriptor is open, so no setting is left changed."""
    with _opened("bpf_enable_stats", _STATS_RUN_TIME):
        yield
