"""Turns the probes' subjects into the host's paths."""

import os
import sys
from collections.abc import Mapping

from fumehood.base.files import real_path
from fumehood.base.paths import is_within, lineage, parent, rebase
from fumehood.linux.mount_table import Location, MountTable
from fumehood.policy.rules import Rules
from fumehood.probes.layout import DEVICE_BYTES, FLAG_FOLLOW, FLAG_UNRESOLVED

_MAX_REMEMBERED_FOLDERS, _MAX_REMEMBERED_LABELS = 20_000, 256
_ENCODING = sys.getfilesystemencoding()


def location_of(subject: bytes) -> Location:
    return Location(
        int.from_bytes(subject[:DEVICE_BYTES], "little"), os.fsdecode(subject[DEVICE_BYTES:]) or "/"
    )


def subject_at(device: int, path: str) -> bytes:
    return device.to_bytes(DEVICE_BYTES, "little") + os.fsencode(path.rstrip("/"))


class PathResolver:
    def __init__(self, rules: Rules, host: MountTable, session: MountTable, masks: Mapping[str, str]) -> None:
        """`session` is the session's own view, and `masks` maps each mask to the path that it covers."""
        self.rules = rules
        self._tables = [host, session]
        self._masks = masks
        self._folders: dict[bytes, str] = {}
        self._labels: dict[bytes, str] = {}
        self._devices_sought: set[int] = {0}
        self._layers: dict[str, Location] = {}  # by container, its root

    def set_layer(self, container: str, root: Location | None) -> None:
        """The host shows a container's root somewhere too, but its files are not to pass for the host's."""
        if root is None:
            self._layers.pop(container, None)
        else:
            self._layers.setdefault(container, root)
        self._folders.clear()
        self._labels.clear()

    def in_layer(self, subject: bytes) -> tuple[str, str] | None:
        """The container, and the path there."""
        for container, root in self._layers.items():
            if (location := location_of(subject)).device == root.device and is_within(
                location.path, root.path
            ):
                return container, rebase(location.path, root.path, "/")
        return None

    def path(self, subject: bytes) -> str | None:
        """None if the host shows the object nowhere."""
        holder, _, name = subject.rpartition(b"/")
        folder = self._folders.get(holder)
        if folder is None:
            # The slash may be a byte of the device's number.
            folder = self._find(holder) if len(holder) >= DEVICE_BYTES else None
            # Elsewhere the last name matters too: it may be a mask, or a root that is a bind mount.
            if folder is None or not self.rules.allows("write", folder):
                return self._find(subject)
            if len(self._folders) > _MAX_REMEMBERED_FOLDERS:
                self._folders.clear()
            folder = self._folders[holder] = folder.rstrip("/") + "/"
        return folder + name.decode(_ENCODING, "surrogateescape")

    def flagged_path(self, subject: bytes, flags: int) -> str | None:
        """As `path`. Where the probes could only pass on a name as it was spelt, the disk resolves it."""
        path = self.path(subject)
        if path is None or not flags & FLAG_UNRESOLVED:
            return path
        if is_within(path, "/proc"):
            return None
        if flags & FLAG_FOLLOW:
            return real_path(path)
        path = path.rstrip("/")
        folder = real_path(parent(path))
        return folder and os.path.join(folder, os.path.basename(path))

    def denied_path(self, subject: bytes) -> str | None:
        """As `path`, with no shortcut: a deny may name the file by way of another mount than its folder."""
        return self._find(subject)

    def label(self, subject: bytes) -> str:
        """As `path`, but falls back on the object's place in its container, or its own filesystem."""
        if (label := self._labels.get(subject)) is None:
            if len(self._labels) > _MAX_REMEMBERED_LABELS:
                self._labels.clear()
            label = layer[1] if (layer := self.in_layer(subject)) else self.path(subject)
            label = self._labels[subject] = label or location_of(subject).path
        return label

    def _weight(self, path: str) -> tuple[bool, bool]:
        """Of an object's names, the one that its rule speaks of."""
        rule = self.rules.decide("write", path)
        return rule.is_explicit_deny, rule.allows

    def names(self, subject: bytes) -> list[str]:
        """Each path that shows the object, the most direct first."""
        if self._layers and self.in_layer(subject):
            return []
        location = location_of(subject)
        paths = next(filter(None, (table.paths_to(location) for table in self._tables)), None)
        if paths or location.device in self._devices_sought:
            return paths or []
        self._devices_sought.add(location.device)
        self._tables.append(MountTable.read())
        return self.names(subject)

    def _find(self, subject: bytes) -> str | None:
        if not (paths := self.names(subject)):
            return None
        path = max(paths, key=self._weight) if paths[1:] else paths[0]
        for mask in lineage(path):
            if mask in self._masks:
                return rebase(path, mask, self._masks[mask])
        return path
