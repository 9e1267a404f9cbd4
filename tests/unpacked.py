"""Fetch the distribution's Docker and Podman, and what else the long tests run: python -m tests.unpacked

The packages are unpacked and not installed, so that none ever starts on this machine.
"""

import re
import shutil
import sys
from pathlib import Path

from tests.guests.errors import GuestError, output_of, require
from tests.guests.kernels import dev_dir, locked, offered_packages, unpack
from tests.guests.suites import apt_options

PACKAGES = {
    # The guests' kernels have AppArmor, so the engine needs its parser to start a container.
    "docker": ("docker.io", "docker-compose", "containerd", "runc", "apparmor"),
    "podman": ("podman", "crun", "netavark", "apparmor"),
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


def fetch_newer_docker() -> None:
    """Debian 13's, which runs on the older one's libraries and runc. With Testcontainers for Python."""
    with locked((place := folder("docker-26")).parent):
        if not place.exists():
            options, partial = apt_options("trixie", place.with_name("apt")), place.with_name("partial")
            unpack(
                {"docker.io", "docker-cli", "docker-buildx", "docker-compose", "containerd"}, partial, options
            )
            output_of(
                sys.executable, "-m", "pip", "install", "--target", partial / "python", "testcontainers>=4,<5"
            )
            partial.rename(place)


def fetch_newer_podman() -> None:
    """From conda-forge, if micromamba is installed. Else the tests have the distribution's alone."""
    with locked((place := folder("podman-5")).parent):
        if (micromamba := shutil.which("micromamba")) and not (place / "bin/podman").exists():
            print("tests: downloading Podman 5", file=sys.stderr)
            output_of(micromamba, "create", "-qy", "-p", place, "-c", "conda-forge", "podman=5", "runc")


def fetch_fleet_parts() -> None:
    """An S3 server. Apart from the venv: ClickHouse, which brings pandas, and the package's DuckDB."""
    for name, requirement in (("chdb", "chdb"), ("duckdb-1", "duckdb<2")):
        with locked((place := folder(name)).parent):
            if not place.exists():
                partial = place.with_name("partial")
                output_of(sys.executable, "-m", "pip", "install", "--target", partial, requirement)
                partial.rename(place)
    with locked((place := folder("seaweedfs")).parent):
        if (micromamba := shutil.which("micromamba")) and not (place / "bin/weed").exists():
            output_of(micromamba, "create", "-qy", "-p", place, "-c", "conda-forge", "seaweedfs")


def fetch_actionlint() -> None:
    with locked((place := folder("actionlint")).parent):
        if (micromamba := shutil.which("micromamba")) and not (place / "bin/actionlint").exists():
            output_of(
                micromamba, "create", "-qy", "-p", place, "-c", "conda-forge", "actionlint", "shellcheck"
            )


if __name__ == "__main__":
    try:
        for each in PACKAGES:
            fetch(each)
        fetch_newer_docker()
        fetch_newer_podman()
        fetch_fleet_parts()
        fetch_actionlint()
    except GuestError as error:
        sys.exit(f"tests: {error}")
