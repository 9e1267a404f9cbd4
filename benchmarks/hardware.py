"""The machine that the figures come from."""

import os
import platform
import re
from pathlib import Path


def describe() -> str:
    processors = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", processors, re.MULTILINE)
    virtual = ", virtual" if "hypervisor" in processors.split() else ""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{model[1] if model else platform.machine()}{virtual}, "
        f"{len(os.sched_getaffinity(0))} CPUs, {memory:.0f} GiB; load {os.getloadavg()[0]:.2f}\n"
        f"Linux {platform.release()}, Python {platform.python_version()}"
    )
