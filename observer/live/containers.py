"""What the events of followed cgroups need: which container, who asked for it, and whose files they are."""

from __future__ import annotations

import re
import time
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.paths import is_within
from fumehood.linux.cgroups import container_in
from fumehood.linux.mount_table import MountTable
from fumehood.observer.live.path_resolver import PathResolver, location_of
from fumehood.observer.live.ring_event import RingEvent
from fumehood.policy.model import Policy

if TYPE_CHECKING:
    from fumehood.observer.events import Exec, FileEvent, Layer

_VOLUME = r"/volumes/([^/]+)/_data(/.*)"
_AN_ID = r"/(?:overlay-)?containers/[0-9a-f]{64}/"  # where engines keep a container's /etc/hosts and the like
_MOUNTS_SECONDS = 1.0
_MOST_AWAITED = 64


class Place(NamedTuple):
    """Of a file that is not the host's own."""

    path: str
    container: str | None = None
    volume: str | None = None


NOWHERE = Place("")  # not worth recording, as a session's private /tmp is not


class Containers:
    def __init__(self, policy: Policy, paths: PathResolver) -> None:
        self._policy, self._paths = policy, paths
        self._has_only_containers = not policy.attached or bool(container_in(policy.attached))
        self._by_cgroup: dict[int, str | None] = {}
        self._starters: dict[str, int] = {}  # the exec that asked for each one's start
        self._awaited: dict[str, deque[tuple[int, list[str]]]] = {}  # and those that asked for a command
        self._mounts: tuple[float, MountTable] | None = None
        self.seen: set[str] = set()
        self.stopped: list[int] = []  # the pids that wait for the gateway
        self.has_news = False  # a cgroup has gone, or a container has been entered

    def add_cgroup(self, cgroup_id: int, path: str) -> None:
        self._by_cgroup[cgroup_id] = container = container_in(path)
        self.seen.update(filter(None, [container]))

    def note_cgroup(self, record: RingEvent) -> None:
        if record.first:
            self.add_cgroup(record.was, record.first.decode(errors="replace"))
            return
        container, self.has_news = self._by_cgroup.pop(record.was, None), True
        # Its device's number is free for the next filesystem.
        if container and container not in self._by_cgroup.values():
            self._paths.set_layer(container, None)
            self._awaited.pop(container, None)

    def note_entry(self, record: RingEvent) -> None:
        self.has_news, self._mounts = True, None
        self.stopped += [record.pid] * record.detail
        self.set_root(record.was, record.first)

    def set_root(self, cgroup_id: int, root: bytes) -> None:
        """Only its first program's counts. A later one may have chosen a bind mount for its root."""
        if container := self._by_cgroup.get(cgroup_id):
            self._paths.set_layer(container, location_of(root))

    def expect(self, container: str, actor: int, ending: list[str] | None) -> None:
        """`ending` has the starts of a command's last words, and is None for the container's start."""
        if ending is None:
            self._starters[container] = actor
            # Podman may have made its cgroup already, for an earlier `attach`.
            if container not in self._by_cgroup.values():
                self.seen.discard(container)
        else:
            self._awaited.setdefault(container, deque(maxlen=_MOST_AWAITED)).append((actor, ending))

    def _asker(self, container: str, argv: list[str]) -> int:
        """What nobody asked for, as a health check, goes with the container's start."""
        for each in (awaited := self._awaited.get(container, deque())):
            # A script's first word is replaced by its interpreter and its whole path.
            actor, (first, *rest) = each[0], each[1] or [""]
            last = argv[-len(rest) - 1 :]
            is_same = len(last) > len(rest) and all(map(str.startswith, last[1:], rest))
            if is_same and (last[0].startswith(first) or last[0].endswith(first.removeprefix("."))):
                awaited.remove(each)
                return actor
        return self._starters.get(container, 0)

    def complete(self, event: Exec, cgroup_id: int, argv: list[str]) -> None:
        if container := self._by_cgroup.get(cgroup_id):
            event["container"] = container
            event["parent"] = event["parent"] or self._asker(container, argv) or None

    def _host(self) -> MountTable:
        """Never an old one: containers come and go, and so do the numbers of their devices."""
        if not self._mounts or time.monotonic() > self._mounts[0]:
            self._mounts = time.monotonic() + _MOUNTS_SECONDS, MountTable.read()
        return self._mounts[1]

    def place_of(self, subject: bytes, actor: int) -> Place | None:
        """For a file that no root holds. None if it is the host's."""
        if not actor and self._has_only_containers:
            return NOWHERE  # the runtime sets the container up
        if layer := self._paths.in_layer(subject):
            return Place(layer[1], container=layer[0])
        if not (paths := (host := self._host()).paths_to(location_of(subject))):
            return NOWHERE
        path, mount = paths[0], host.containing(paths[0])
        if volume := re.search(_VOLUME, path):
            return Place(volume[2], volume=volume[1])
        is_runtimes = not actor and mount.kind == "overlay" and mount.point != "/"
        is_kernels = any(is_within(path, folder) for folder in self._policy.kernel_folders)
        return NOWHERE if is_runtimes or is_kernels or re.search(_AN_ID, path) else None


def layer_event(event: FileEvent, place: Place) -> Layer | None:
    """`event` has the paths there. An open changes nothing by itself."""
    if event["kind"] == "open":
        return None
    act = "write" if event["kind"] == "map" else event["kind"]
    layer: Layer = {"kind": "layer", "time": event["time"], "by": event["by"], "act": act, "path": place.path}
    if place.container:
        layer["container"] = place.container
    elif place.volume:
        layer["volume"] = place.volume
    if event["kind"] == "create" or event["kind"] == "delete":
        layer["type"] = event["type"]
    elif event["kind"] == "rename" or event["kind"] == "link":
        layer["old_path"] = event["old_path"]
    if event["kind"] == "rename" and "replaced" in event:
        layer["replaced"] = event["replaced"]
    return layer
