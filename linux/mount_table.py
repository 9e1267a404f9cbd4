"""Translates between the host's paths and the probes' names: a device, and a path within its filesystem."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_text
from fumehood.base.paths import ancestors, is_within, lineage, rebase

_ESCAPE = re.compile(r"\\([0-7]{3})")


class Mount(NamedTuple):
    number: int
    parent: int
    device: int  # as the kernel encodes it; on btrfs, not what stat gives
    root: str
    point: str
    options: tuple[str, ...]
    kind: str


class Location(NamedTuple):
    device: int
    path: str


def parse_mountinfo(text: str) -> list[Mount]:
    mounts = []
    for line in filter(None, text.split("\n")):
        fields = line.split(" ")
        major, minor = fields[2].split(":")
        root, point = (_ESCAPE.sub(lambda match: chr(int(match[1], 8)), field) for field in fields[3:5])
        kind = fields[fields.index("-", 6) + 1]
        device = int(major) << 20 | int(minor)
        mounts.append(
            Mount(int(fields[0]), int(fields[1]), device, root, point, (*fields[5].split(","),), kind)
        )
    return mounts


def _visible(mounts: list[Mount]) -> list[Mount]:
    """Leaves out each mount that a later one covers."""
    numbers = {mount.number for mount in mounts}
    children: dict[int | None, dict[str, Mount]] = {}
    for mount in mounts:
        has_parent = mount.parent in numbers and mount.parent != mount.number
        children.setdefault(mount.parent if has_parent else None, {})[mount.point] = mount
    found = []
    pending: list[Mount | None] = [None]
    while pending:
        holder = pending.pop()
        below = children.get(holder.number if holder else None, {})
        if holder and holder.point not in below:
            found.append(holder)
        pending += (mount for point, mount in below.items() if below.keys().isdisjoint(ancestors(point)))
    return found


class MountTable:
    def __init__(self, mounts: Iterable[Mount]) -> None:
        self._by_point = {mount.point: mount for mount in _visible(list(mounts))}
        self._by_device: dict[int, list[Mount]] = {}
        for mount in sorted(self.mounts, key=lambda mount: (len(mount.root), len(mount.point))):
            self._by_device.setdefault(mount.device, []).append(mount)

    @classmethod
    def read(cls, pid: int | str = "self") -> "MountTable":
        return cls(parse_mountinfo(read_text(f"/proc/{pid}/mountinfo")))

    @property
    def mounts(self) -> Iterable[Mount]:
        return self._by_point.values()

    def of_device(self, device: int) -> list[Mount]:
        return self._by_device.get(device, [])

    def containing(self, path: str) -> Mount:
        for folder in lineage(path):
            if folder in self._by_point:
                return self._by_point[folder]
        raise FumehoodError(
            f"{path} lies on no mount that this process can see, as happens in a chroot",
            "Run Fumehood outside the chroot, or bind-mount the chroot's folder onto itself first.",
        )

    def beneath(self, folder: str) -> list[Mount]:
        inside = folder.rstrip("/") + "/"
        return [
            mount for point, mount in self._by_point.items() if point.startswith(inside) and point != folder
        ]

    def locate(self, path: str) -> Location:
        mount = self.containing(path)
        return Location(mount.device, rebase(path, mount.point, mount.root))

    def paths_to(self, location: Location) -> list[str]:
        """Every path at which the host shows an object, the most direct first."""
        return [
            path
            for mount in self.of_device(location.device)
            if is_within(location.path, mount.root)
            and self.containing(path := rebase(location.path, mount.root, mount.point)) is mount
        ]
