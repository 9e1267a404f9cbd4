"""Fetch distribution kernels with apt and keep them unpacked. Delete the cache to move to newer ones."""

import fcntl
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .errors import GuestError, output_of, require
from .suites import apt_options

# Debian's 6.1.0-9-amd64 and 6.12.9+deb12-amd64, Ubuntu's 6.8.0-9-generic; no cloud, rt or meta-package.
GENERIC_IMAGE = re.compile(
    r"linux-image-(\d+\.\d+\.\d+(?:-\d+|\+(?:deb|bpo)[\d+]*)?-(?:amd64|arm64|generic))"
)


@dataclass(frozen=True)
class Kernel:
    folder: Path

    @property
    def release(self) -> str:
        return self.folder.name

    @property
    def image(self) -> Path:
        beside_modules = self.modules / "vmlinuz"
        return (
            beside_modules if beside_modules.is_file() else self.folder / "boot" / f"vmlinuz-{self.release}"
        )

    @property
    def modules(self) -> Path:
        return self.folder / "lib/modules" / self.release

    @property
    def headers(self) -> Path:
        return self.folder / "headers"


def dev_dir() -> Path:
    return Path(os.environ.get("FUMEHOOD_DEV_DIR") or "/opt/fumehood-dev").resolve()


@contextmanager
def locked(cache: Path) -> Iterator[None]:
    try:
        cache.mkdir(parents=True, exist_ok=True)
        lock = (cache / "lock").open("w")
    except OSError as error:
        hint = "Run as root, or set FUMEHOOD_DEV_DIR to a folder of yours."
        raise GuestError(f"cannot write to {cache}: {error.strerror}. {hint}") from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def fetch(series: str | None, suite: str | None = None, architecture: str = "amd64") -> Kernel:
    cache = dev_dir() / "kernels"
    foreign = "" if architecture == "amd64" else f"-{architecture}"
    link = cache / f"{series or 'any'}{foreign}"
    if not link.exists():
        with locked(cache):
            if not link.exists():  # whoever held the lock may have fetched it
                lists = cache / f"{suite or 'own'}{foreign}"
                options = apt_options(suite, lists, architecture) if suite or foreign else []
                offered = offered_packages(options)
                release = newest_release(offered, series)
                if not (cache / release).exists():
                    download(Kernel(cache / release), offered, options)
                link.unlink(missing_ok=True)
                link.symlink_to(release)
    return Kernel(link.resolve())


def offered_packages(options: Sequence[str] = ()) -> list[str]:
    if os.geteuid() == 0 and not options:
        # A fresh host has no package lists, and stale ones name kernels that the mirrors have dropped.
        subprocess.run([require("apt-get", "apt"), "-qq", "update"], stdout=sys.stderr, check=False)
    return output_of(require("apt-cache", "apt"), *options, "pkgnames", "linux-").decode().split()


def newest_release(packages: list[str], series: str | None) -> str:
    releases = [match[1] for name in packages if (match := GENERIC_IMAGE.fullmatch(name))]
    if series:
        exact = [name for name in releases if name.startswith(f"{series}.") and not name.endswith("-generic")]
        # Only Debian 12 offers every series. Elsewhere the newest kernel stands in for a missing one.
        if exact or platform.freedesktop_os_release().get("VERSION_CODENAME") == "bookworm":
            releases = exact
    if releases:
        return max(releases, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])
    if series:
        raise GuestError(
            f"apt offers no {series} kernel. Enable the security suite, and run `apt-get update`."
        )
    raise GuestError("apt offers no generic amd64 kernel. Run `sudo apt-get update`.")


def unpack(packages: Iterable[str], folder: Path, options: Sequence[str] = ()) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        output_of("apt-get", *options, "download", *sorted(packages), cwd=folder)
    except GuestError as error:
        raise GuestError(f"{error}\nIf the package lists are stale, run `sudo apt-get update`.") from None
    for deb in list(folder.glob("*.deb")):
        output_of("dpkg-deb", "-x", deb, folder)
        deb.unlink()


def download(kernel: Kernel, offered: list[str], options: Sequence[str]) -> None:
    """The kernel's folder appears last, by a rename, so an interrupted download never looks complete."""
    print(f"guests: downloading kernel {kernel.release}", file=sys.stderr)
    partial = kernel.folder.with_name("partial")
    # Ubuntu, and Debian from 6.19 on, keep the parts in packages of their own.
    parts = {f"linux-{part}-{kernel.release}" for part in ("image", "base", "binary", "modules")}
    unpack(parts.intersection(offered), partial, options)
    if not (partial / "lib").exists():
        (partial / "lib").symlink_to("usr/lib")
    output_of(require("depmod", "kmod"), "-b", partial, kernel.release)
    partial.rename(kernel.folder)
