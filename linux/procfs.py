"""What /proc tells of a process. One that has ended gives an OSError."""

import os
import resource
from typing import NamedTuple

from fumehood.base.files import read_text

_RESOURCES, _LIMIT_NAME_WIDTH = 16, 25


class Stat(NamedTuple):
    name: str
    parent: int
    session: int  # the pid of its leader
    terminal: int  # its device number, or 0
    started: int  # in clock ticks since the boot


def stat_of(pid: int | str) -> Stat:
    return parse_stat(read_text(f"/proc/{pid}/stat"))


def parse_stat(text: str) -> Stat:
    # The name may itself hold brackets and spaces.
    head, _, tail = text.rpartition(")")
    fields = tail.split()
    return Stat(head.partition("(")[2], int(fields[1]), int(fields[3]), int(fields[4]), int(fields[19]))


def status_of(pid: int | str) -> dict[str, list[str]]:
    return parse_status(read_text(f"/proc/{pid}/status"))


def parse_status(text: str) -> dict[str, list[str]]:
    lines = (line.partition(":") for line in text.split("\n"))
    return {name: value.split() for name, _, value in lines}


def environment_of(pid: int | str) -> dict[str, str]:
    """As it was at the exec. Python and sudo both edit their own copy."""
    return parse_environment(read_text(f"/proc/{pid}/environ"))


def parse_environment(text: str) -> dict[str, str]:
    entries = (entry.partition("=") for entry in text.split("\0"))
    return {name: value for name, has_value, value in entries if name and has_value}


def cgroup_of(pid: int | str) -> str:
    return parse_cgroup(read_text(f"/proc/{pid}/cgroup"))


def parse_cgroup(text: str) -> str:
    return next(line[3:] for line in text.split("\n") if line.startswith("0::"))


def limits_of(pid: int) -> list[tuple[int, int]]:
    """From /proc, since prlimit() on another user's process takes a capability that root may lack."""
    try:
        lines = read_text(f"/proc/{pid}/limits").split("\n")[1 : 1 + _RESOURCES]
    except OSError:
        return []

    def value(word: str) -> int:
        number = resource.RLIM_INFINITY if word == "unlimited" else int(word)
        return number - 2**64 if number >= 2**63 else number

    pairs = (line[_LIMIT_NAME_WIDTH:].split() for line in lines if line)
    return [(value(pair[0]), value(pair[1])) for pair in pairs]


def reopen(descriptor: int) -> int:
    """To read, from its start. That takes the right to the file, and none to the folders above it."""
    return os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
