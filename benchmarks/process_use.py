"""A process's memory and CPU time, from /proc."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_RING = "anon_inode:bpf-map"


class Memory(NamedTuple):
    """In bytes. Only `ring` has the ring buffer."""

    anonymous: int
    resident: int  # that, and the pages of files
    proportional: int  # each page divided among the processes that share it
    ring: int


def _sum(text: str, field: str) -> int:
    return sum(map(int, re.findall(rf"^{field}:\s+(\d+)", text, re.MULTILINE)))


def memory(pid: int) -> Memory:
    mappings = re.split(
        r"^(?=[0-9a-f]+-[0-9a-f]+ )", Path(f"/proc/{pid}/smaps").read_text(), flags=re.MULTILINE
    )
    rings = "".join(each for each in mappings if _RING in each)
    others = "".join(each for each in mappings if _RING not in each)
    kibibytes = [
        *(_sum(others, field) for field in ("Anonymous", "Rss", "Pss")),
        _sum(rings, "Rss"),
    ]
    return Memory(*(size << 10 for size in kibibytes))


def peak_until_exit(pid: int) -> int:
    """The kernel's high-water mark of resident bytes, as last seen."""
    peak = 0
    with suppress(FileNotFoundError, ProcessLookupError):
        while mark := _sum(Path(f"/proc/{pid}/status").read_text(), "VmHWM"):
            peak = mark << 10
            time.sleep(0.002)
    return peak


def ticks(pid: int) -> int:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15]))  # utime and stime, and those of the children that it has reaped


def wake_ups(pid: int) -> int:
    """Each ends in a sleep, which the kernel counts."""
    threads = Path(f"/proc/{pid}/task").glob("*/status")
    return sum(_sum(status.read_text(), "voluntary_ctxt_switches") for status in threads)


def machine_cpu_seconds() -> float:
    """Of all processes and the kernel, since a session's work is spread over several. It moves in ticks."""
    user, nice, system, _, _, interrupts, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + interrupts + soft) / os.sysconf("SC_CLK_TCK")
