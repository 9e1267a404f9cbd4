"""The supervisor's part in following a cgroup: that of the session's containers, or an attached one."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from fumehood.base.errors import FumehoodError, explain
from fumehood.base.gaps import Gap
from fumehood.base.times import now
from fumehood.enforce.followed_gaps import unfollowed
from fumehood.linux.cgroups import CgroupTree
from fumehood.observer.live.path_resolver import subject_at
from fumehood.observer.live.recorder import Recorder
from fumehood.policy.model import Policy
from fumehood.session.monitor_link import MonitoredCgroup, MonitorLink

if TYPE_CHECKING:
    from fumehood.observer.events import Exec
    from fumehood.protocol.verbs import Found

# A container can join another network, which no probe tells of.
_NETWORKS_SECONDS = 5.0


class Followed:
    def __init__(
        self, policy: Policy, cgroup: MonitoredCgroup, recorder: Recorder, monitor: MonitorLink
    ) -> None:
        self._policy, self._cgroup, self._recorder, self._monitor = policy, cgroup, recorder, monitor
        self._containers = recorder.translator.containers
        self._attached: tuple[int, str] | None = None
        self._serve_at = 0.0

    def note_found(self, found: Found) -> None:
        """Before anything is taken from the ring."""
        if not found["cgroups"]:
            raise FumehoodError(f"{self._policy.attached} has gone", "Attach to something that runs.")
        self._attached = found["cgroups"][0]
        self._cgroup.follow(CgroupTree(self._attached[1]))
        for cgroup in found["cgroups"]:
            self._containers.add_cgroup(*cgroup)
        for process in found["processes"]:
            self._containers.set_root(process["cgroup_id"], subject_at(*process["root"]))
            event: Exec = {
                "kind": "exec",
                "time": now(),
                "id": process["id"],
                "parent": process["parent"],
                "pid": process["pid"],
                "argv": process["argv"],
                "exe": "",
                "cwd": "",
                "found": True,
            }
            places = subject_at(*process["exe"]), subject_at(*process["cwd"])
            self._recorder.note_counted(self._recorder.translator.found(event, process["cgroup_id"], *places))

    @property
    def has_gone(self) -> bool:
        """Of the attached cgroup. A service that restarts makes another under the same name."""
        try:
            return self._attached is not None and os.stat(self._attached[1]).st_ino != self._attached[0]
        except OSError:
            return True

    def place_containers(self, *, is_slice: bool) -> str | None:
        try:
            answer = self._monitor.ask({"kind": "containers", "is_slice": is_slice})
        except (OSError, FumehoodError) as error:
            self._recorder.note_gaps([unfollowed(explain(error).cause)])
            return None
        folder, name = cast(tuple[str, str], answer)
        if not self._cgroup.followed:
            self._cgroup.follow(CgroupTree(folder, has_monitors=True))
        return name

    def check_entry(self, container: str) -> None:
        self._recorder.drain()
        if container not in self._containers.seen:
            text = f"what runs in container {container[:12]} is neither recorded nor confined"
            self._recorder.note_gaps([Gap("containers", f"{text}: the engine put it in another cgroup")])

    def wake_at(self) -> float | None:
        return 0.0 if self._containers.stopped else None

    def serve_networks(self) -> None:
        containers, moment = self._containers, time.monotonic()
        if (
            self._policy.is_steered
            and self._cgroup.followed
            and (containers.has_news or moment > self._serve_at)
        ):
            stopped, containers.stopped, containers.has_news = containers.stopped, [], False
            self._serve_at = moment + _NETWORKS_SECONDS
            # They have been continued even so, and reach no listed name.
            with suppress(OSError):
                self._monitor.ask({"kind": "networks", "pids": stopped})
