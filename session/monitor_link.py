"""A supervisor's way to what needs root: it asks its session's monitor."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from fumehood.base.gaps import Gap
from fumehood.linux.cgroups import CgroupTree
from fumehood.linux.procfs import parse_cgroup
from fumehood.linux.signals import wait_for
from fumehood.protocol.channel import Channel
from fumehood.service.cgroup import SessionCgroup

if TYPE_CHECKING:
    from fumehood.observer.events import Usage
    from fumehood.protocol.messages import Asker
    from fumehood.protocol.verbs import FromMonitor, MonitorVerb, ToMonitor

    MonitorChannel = Channel[ToMonitor, FromMonitor]

_TICK_SECONDS = 0.01


class MonitorLink:
    def __init__(self, channel: MonitorChannel, while_waiting: Callable[[], object]) -> None:
        """`while_waiting` keeps the ring from filling, and must not ask anything itself."""
        self.channel, self._while_waiting = channel, while_waiting
        self._gaps: list[Gap] = []

    def _ask(self, verb: MonitorVerb, *, keeps_up: bool = True) -> tuple[object, list[int]]:
        self.channel.send(verb)
        while True:
            while keeps_up and not wait_for([self.channel.fileno()], _TICK_SECONDS):
                self._while_waiting()
            answer, descriptors = self.channel.receive_with_descriptors()
            if answer["kind"] != "gaps":
                break
            self._gaps += (Gap(*gap) for gap in answer["gaps"])
        if answer["kind"] != "result":
            raise self.channel.error_for(answer, "monitor")
        if number := answer.get("errno"):
            raise OSError(number, os.strerror(number), answer["value"])
        return answer["value"], descriptors

    def ask(self, verb: MonitorVerb, *, keeps_up: bool = True) -> object:
        """Raises OSError or FumehoodError as the monitor met it."""
        return self._ask(verb, keeps_up=keeps_up)[0]

    def take_gaps(self) -> list[Gap]:
        """Those that the monitor has found since the last call."""
        while wait_for([self.channel.fileno()], 0):
            if (message := self.channel.receive())["kind"] != "gaps":
                raise self.channel.error_for(message, "monitor")
            self._gaps += (Gap(*gap) for gap in message["gaps"])
        gaps, self._gaps = self._gaps, []
        return gaps

    def read(self, pid: int, name: str) -> str:
        """A file in /proc of one of the session's processes."""
        return str(self.ask({"kind": "read", "pid": pid, "name": name}))

    def open(self, pid: int, name: str) -> int:
        """Its memory, or where one of its links in /proc leads."""
        return self._ask({"kind": "open", "pid": pid, "name": name})[1][0]

    def link(self, pid: int, name: str) -> str:
        descriptor = self.open(pid, name)
        try:
            return os.readlink(f"/proc/self/fd/{descriptor}")
        finally:
            os.close(descriptor)

    def cgroup_of(self, pid: int) -> str:
        """Of any process."""
        return parse_cgroup(self.read(pid, "cgroup"))

    def asker(self, pid: int, exec_id: int | None) -> Asker:
        """The process that an ask comes from."""
        try:
            argv, cwd = self.read(pid, "cmdline").removesuffix("\0").split("\0"), self.link(pid, "cwd")
        except OSError:
            argv, cwd = [], "?"
        # Until its first exec, the command is a fork of the init.
        return {
            "pid": pid,
            "id": exec_id,
            "argv": [word[:1000] for word in argv[:100]] if exec_id else [],
            "cwd": cwd,
        }


class MonitoredCgroup(SessionCgroup):
    """Anyone can read a cgroup, but its processes are signalled by the monitor."""

    def __init__(self, folder: str, monitor: MonitorLink) -> None:
        super().__init__(folder)
        self._monitor = monitor
        self.followed: CgroupTree | None = None
        self._cpu_before = self._cpu_since = 0  # of that one, in microseconds

    def follow(self, tree: CgroupTree) -> None:
        self.followed, self._cpu_before = tree, tree.cpu_microseconds()

    def usage(self) -> Usage:
        usage = super().usage()
        if self.followed:
            self._cpu_since = max(self._cpu_since, self.followed.cpu_microseconds() - self._cpu_before)
            # No peak is known for the two together.
            return {"cpu_ms": (usage["cpu_ms"] or 0) + self._cpu_since // 1000, "peak_memory_bytes": None}
        return usage

    def count_processes(self, *, but: int) -> int:
        return len(self.pids(but=but)) + len(self.followed.processes() if self.followed else ())

    def send_signals(self, spared: int | None, *numbers: int, only: list[int] | None = None) -> None:
        if only is not None:
            self._monitor.ask({"kind": "signal", "numbers": list(numbers), "pids": only})
        elif self.pids(but=spared):
            self._monitor.ask({"kind": "signal", "numbers": list(numbers)})

    def kill_with_init(self) -> bool:
        """False if a process is stuck in the kernel and stays."""
        return cast(bool, self._monitor.ask({"kind": "kill"}))
