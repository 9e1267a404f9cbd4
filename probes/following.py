"""Makes cgroups that are not a session's own its members, and lets them go again. Needs root."""

import os
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from fumehood.probes import layout, libbpf
from fumehood.probes.pins import PIN_FOLDER, Pins, locked

_KEY = struct.Struct("Q")
_LAST_EXEC, _OWNER = 1, -3  # within layout.SESSION


@contextmanager
def _opened_folder(folder: str) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _entry(sessions: int, cgroup_id: int) -> list[int]:
    """Empty unless it is a member."""
    found = libbpf.lookup(sessions, _KEY.pack(cgroup_id), layout.SESSION.size)
    return list(layout.SESSION.unpack(found)) if found else []


def find_member(cgroup_ids: Iterable[int]) -> int | None:
    """The first that is part of a session, of any state folder and any version."""
    wanted = list(cgroup_ids)
    for name in os.listdir(PIN_FOLDER):
        with suppress(FileNotFoundError), Pins(name).opened("maps/sessions") as sessions:
            if found := next((each for each in wanted if _entry(sessions, each)), None):
                return found
    return None


def watch(pins: Pins, folder: str, *, is_limited: bool) -> None:
    """Attaches what a followed cgroup needs. Its descendants inherit the socket programs."""
    with locked():
        pins.attach("followers")
    with _opened_folder(folder) as cgroup:
        pins.attach_to_cgroup(cgroup, is_limited=is_limited)


def unwatch(pins: Pins, folder: str) -> None:
    with suppress(FileNotFoundError), _opened_folder(folder) as cgroup:
        for path, attach_type in pins.cgroup_programs(is_limited=True):
            with suppress(FileNotFoundError), pins.opened(path) as program:
                libbpf.detach_from_cgroup(program, cgroup, attach_type)


def follow(pins: Pins, session_id: int, cgroup_id: int, how: int) -> None:
    """From here on, the probes enter each child that it gets. `how` is of layout.FOLLOW_ON and the like."""
    with pins.opened("maps/sessions") as sessions:
        entry = layout.SESSION.pack(*_entry(sessions, session_id)[:_OWNER], session_id, how, 0)
    pins.enter(cgroup_id, entry)


def reserve_execs(pins: Pins, session_id: int, count: int) -> None:
    """For processes that run already. Only while the session has no member that could exec."""
    with pins.opened("maps/sessions") as sessions:
        entry = _entry(sessions, session_id)
        entry[_LAST_EXEC] = count
        libbpf.update(sessions, _KEY.pack(session_id), layout.SESSION.pack(*entry))


def enter_processes(pins: Pins, session_id: int, execs: Mapping[int, int], *, are_forks: bool) -> None:
    """By pid. A process that the probes have seen exec keeps that."""
    with pins.opened("maps/processes") as processes:
        for pid, exec_id in execs.items():
            key = layout.PROCESS_KEY.pack(session_id, pid)
            known = libbpf.lookup(processes, key, layout.PROCESS.size)
            if not (known and layout.PROCESS.unpack(known)[0]):
                libbpf.update(processes, key, layout.PROCESS.pack(exec_id, are_forks))


def unfollow(pins: Pins, session_id: int) -> None:
    """Safe to repeat. The session's own entry goes first, and with it every membership at once."""
    with suppress(FileNotFoundError):
        with pins.opened("maps/sessions") as sessions:
            libbpf.delete(sessions, _KEY.pack(session_id))
            for key in set(libbpf.keys(sessions, _KEY.size)):
                if (entry := _entry(sessions, *_KEY.unpack(key))) and entry[_OWNER] == session_id:
                    libbpf.delete(sessions, key)
        with pins.opened("maps/processes") as processes:
            for key in set(libbpf.keys(processes, layout.PROCESS_KEY.size)):
                if layout.PROCESS_KEY.unpack(key)[0] == session_id:
                    libbpf.delete(processes, key)
        for name in ("rules", "addresses"):
            with pins.opened(f"maps/{name}") as tables:
                libbpf.delete(tables, _KEY.pack(session_id | layout.FOR_FOLLOWED))
