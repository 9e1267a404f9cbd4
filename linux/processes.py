"""Live processes and their ports, straight from /proc."""

from __future__ import annotations

import os
import socket
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, TypedDict

from fumehood.base.files import read_text
from fumehood.linux.procfs import stat_of

if TYPE_CHECKING:

    class Listening(TypedDict):
        address: str
        port: int
        protocol: str

    class Process(TypedDict):
        pid: int
        ppid: int
        name: str
        argv: list[str]  # not redacted
        listening: list[Listening]


# Each table of /proc/net, with the state of a socket that waits for anyone.
_TABLES = {"tcp": "0A", "tcp6": "0A", "udp": "07", "udp6": "07"}
_Listener = tuple[str, int, str]


def _address(text: str) -> str:
    words = [int(text[start : start + 8], 16) for start in range(0, len(text), 8)]
    family = socket.AF_INET if len(words) == 1 else socket.AF_INET6
    return socket.inet_ntop(family, struct.pack(f"{len(words)}I", *words))


def _listeners_seen_by(pid: int) -> Iterator[tuple[str, _Listener]]:
    """Each under the name that a descriptor's link has for it."""
    for table, listening in _TABLES.items():
        with suppress(FileNotFoundError):
            for row in map(str.split, read_text(f"/proc/{pid}/net/{table}").splitlines()[1:]):
                if row[3] == listening:
                    address, _, port = row[1].partition(":")
                    yield f"socket:[{row[9]}]", (_address(address), int(port, 16), table[:3])


def _sockets_of(pid: int) -> Iterator[str]:
    for number in os.listdir(f"/proc/{pid}/fd"):
        with suppress(OSError):
            if (link := os.readlink(f"/proc/{pid}/fd/{number}")).startswith("socket:"):
                yield link


def _listeners_of(pid: int, by_namespace: dict[str, dict[str, _Listener]]) -> set[_Listener]:
    with suppress(OSError):
        if sockets := set(_sockets_of(pid)):
            namespace = os.readlink(f"/proc/{pid}/ns/net")
            if not by_namespace.get(namespace):
                by_namespace[namespace] = dict(_listeners_seen_by(pid))
            return {by_namespace[namespace][name] for name in sockets & by_namespace[namespace].keys()}
    return set()


def describe(pids: Iterable[int]) -> list[Process]:
    """Leaves out those that have ended meanwhile."""
    described: list[Process] = []
    by_namespace: dict[str, dict[str, _Listener]] = {}
    for pid in pids:
        try:
            stat = stat_of(pid)
            line = read_text(f"/proc/{pid}/cmdline")
        except OSError:
            continue
        name, listeners = stat.name, sorted(_listeners_of(pid, by_namespace))
        described.append(
            {
                "pid": pid,
                "ppid": stat.parent,
                "name": name,
                "argv": line.rstrip("\0").split("\0") if line else [name],
                "listening": [
                    {"address": address, "port": port, "protocol": protocol}
                    for address, port, protocol in listeners
                ],
            }
        )
    return described
