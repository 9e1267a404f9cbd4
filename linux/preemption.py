"""Whether the running kernel may preempt its own code."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

# Logged at boot and at each change. Only the kernel can write at this priority.
_MODE = re.compile(rb"6,[^;]*;Dynamic Preempt: (\w+)\n")
_LONGEST_RECORD = 8192


def _kernel_log() -> list[bytes]:
    """Nothing if it is closed to this process, or if it moves on during the read."""
    with suppress(OSError), open("/dev/kmsg", "rb", buffering=0) as log:
        os.set_blocking(log.fileno(), False)
        return list(iter(lambda: log.read(_LONGEST_RECORD), None))
    return []


def preempts(version: str, log: Iterable[bytes]) -> bool:
    """`version` is what `uname -v` prints. If the log no longer tells the mode, it may be any."""
    if "PREEMPT_DYNAMIC" not in version:
        return "PREEMPT" in version
    modes = [found[1] for record in log if (found := _MODE.match(record))]
    return not modes or modes[-1] not in (b"none", b"voluntary")


def kernel_preempts() -> bool:
    return preempts(os.uname().version, _kernel_log())
