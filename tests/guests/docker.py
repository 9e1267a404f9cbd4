"""Fetch the distribution's Docker for use in a guest: python -m tests.guests.docker

The packages are unpacked and not installed, so that no engine starts on this machine.
"""

import re
import sys
from pathlib import Path

from .errors import GuestError, output_of, require
from .kernels import dev_dir, locked, offered_packages, unpack

# The guests' kernels have AppArmor, so the engine needs its parser to start a container.
PACKAGES = ("docker.io", "docker-compose", "containerd", "runc", "apparmor")


def folder() -> Path:
    return dev_dir() / "docker/unpacked"


def fetch() -> None:
    """The folder appears last, by a rename, so an interrupted download never looks complete."""
    with locked(folder().parent):
        if folder().exists():
            return
        print("guests: downloading Docker", file=sys.stderr)
        offered_packages()  # brings the lists up to date
        plan = output_of(
            require("apt-get", "apt"), "--simulate", "--no-install-recommends", "install", *PACKAGES
        )
        lacking = re.findall(r"^Inst (\S+)", plan.decode(), re.MULTILINE)
        partial = folder().with_name("partial")
        unpack({*PACKAGES, *lacking}, partial)
        # Compose is Python, and slow to compile under emulation.
        output_of("/usr/bin/python3", "-m", "compileall", "-q", partial / "usr/lib/python3")
        partial.rename(folder())


if __name__ == "__main__":
    try:
        fetch()
    except GuestError as error:
        sys.exit(f"guests: {error}")
