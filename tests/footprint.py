"""What Fumehood holds on the machine, so that a test can see that it all goes back."""

import os
from pathlib import Path

PINS = Path("/sys/fs/bpf/fumehood")


def _mounts():
    return [line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines()]


def cgroups():
    tops = [fields[4] for fields in _mounts() if fields[fields.index("-") + 1] == "cgroup2"]
    return {folder for top in tops for folder, _, _ in os.walk(top) if "/fumehood-" in folder}


def processes():
    found = set()
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if (
                "/fumehood-" in (entry / "cgroup").read_text()
                and "Z (zombie)" not in (entry / "status").read_text()
            ):
                found.add(int(entry.name))
        except OSError:
            continue
    return found


def footprint():
    """Loaded programs are left out, and the filesystem that pins them: they stay, detached, by design."""
    return {
        *(f"cgroup {folder}" for folder in cgroups()),
        *(f"attached program {link}" for link in PINS.glob("*/links/*")),
        *(f"mount {fields[4]}" for fields in _mounts() if fields[4] != str(PINS.parent)),
        *(f"process {pid}" for pid in processes()),
        *(f"folder {folder}" for folder in Path("/tmp").glob("fumehood-????????????")),
    }
