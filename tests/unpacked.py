"""Fetch the distribution's Docker and SSH server for the long tests: python -m tests.unpacked

The packages are unpacked and not installed, so that neither ever starts on this machine.
"""

import re
import sys
from pathlib import Path

from tests.guests.errors import GuestError, output_of, require
from tests.guests.kernels import dev_dir, locked, offered_packages, unpack

PACKAGES = {
    # The guests' kernels have AppArmor, so the engine needs its parser to start a container.
    "docker": ("docker.io", "docker-compose", "containerd", "runc", "apparmor"),
    "sshd": ("openssh-server",),
}


def folder(name: str) -> Path:
    return dev_dir() / name / "unpacked"


def fetch(name: str) -> None:
    """The folder appears last, by a rename, so an interrupted download never looks complete."""
    with locked(folder(name).parent):
        if folder(name).exists():
            return
        print(f"tests: downloading {name}", file=sys.stderr)
        offered_packages()  # brings the lists up to date
        plan = output_of(
            require("apt-get", "apt"), "--simulate", "--no-install-recommends", "install", *PACKAGES[name]
        )
        lacking = re.findall(r"^Inst (\S+)", plan.decode(), re.MULTILINE)
        partial = folder(name).with_name("partial")
        unpack({*PACKAGES[name], *lacking}, partial)
        # Compose is Python, and slow to compile under emulation.
        for modules in partial.glob("usr/lib/python3"):
            output_of("/usr/bin/python3", "-m", "compileall", "-q", modules)
        partial.rename(folder(name))


if __name__ == "__main__":
    try:
        for each in PACKAGES:
            fetch(each)
    except GuestError as error:
        sys.exit(f"tests: {error}")
