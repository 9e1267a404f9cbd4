"""Watches a session's limits: makes a tool their victim and not the agent, and logs each hit."""

from __future__ import annotations

import os
import select
import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from fumehood.base.files import read_text, write_text
from fumehood.base.times import now
from fumehood.linux.procfs import parse_cgroup, parse_stat, status_of
from fumehood.observer.live.recorder import Recorder
from fumehood.observer.receipt.resources import effect_of, with_value
from fumehood.policy.model import Policy
from fumehood.session.monitor_link import MonitoredCgroup, MonitorLink
from fumehood.session.supervisor.init_process import InitProcess

if TYPE_CHECKING:
    from fumehood.observer.events import Event, Exec, LimitHit

# For each limit, the file and the key that count its hits.
_COUNTERS = {
    "max-memory": ("memory.events", "oom_kill"),
    "max-cpus": ("cpu.stat", "nr_throttled"),
    "max-processes": ("pids.events", "max"),
}
_ADVICE = {
    "max-memory": "A killed command ends with status 137. Use less memory, as with fewer jobs at once.",
    "max-cpus": "Commands take longer. More jobs at once will not help.",
    "max-processes": "A tool that keeps forking at the limit is killed. Use fewer jobs at once.",
}
_KILLED = 128 + signal.SIGKILL
_FIRST_TO_GO = "1000"
_EXIT_SECONDS = 1.0  # for which a kill waits for its victim's exit, which names it
_FULL_SECONDS = 2.0
_SIGNAL_ROUNDS = 10


class LimitWatch:
    def __init__(
        self,
        policy: Policy,
        cgroup: MonitoredCgroup,
        init: InitProcess,
        recorder: Recorder,
        monitor: MonitorLink,
    ) -> None:
        self._policy, self._cgroup, self._init = policy, cgroup, init
        self._recorder, self._monitor = recorder, monitor
        self._limits = [name for name in _COUNTERS if getattr(policy, name.replace("-", "_"))]
        self._logged: Counter[str] = Counter()
        self._told: Counter[str] = Counter()
        # By exec: the outermost program beneath the agent that it descends from. The agent's own have none.
        self._tools: dict[int, int] = {}
        self._tool_pids: dict[int, int] = {}
        self._commands: dict[int, int] = {}  # the pids of the execs that a client started
        self._usual_score = monitor.read(init.pid, "oom_score_adj")
        self._victims: list[int] = []
        self._killed_at: float | None = None
        self._full_since: float | None = None
        self._refusals = 0
        self._culprits: dict[str, int] = {}
        self._is_shielded = False
        # The kernel signals a change in these files as urgent data.
        self._changes = select.epoll()
        self._files = [
            os.open(f"{cgroup.agent}/{_COUNTERS[name][0]}", os.O_RDONLY)
            for name in self._limits
            if name != "max-cpus"
        ]
        for file in self._files:
            self._changes.register(file, select.EPOLLPRI)
        recorder.watcher = self._see

    def fileno(self) -> int:
        return self._changes.fileno()

    def wake_at(self) -> float | None:
        return None if self._killed_at is None else self._killed_at + _EXIT_SECONDS

    def _see(self, event: Event) -> None:
        if event["kind"] == "exec":
            self._place(event)
        elif event["kind"] == "exit" and event["exit_code"] == _KILLED:
            # The kernel counts a kill before its victim exits.
            is_for_memory = self._unlogged("max-memory") > len(self._victims)
            self._victims += [event["id"]] * is_for_memory

    def _place(self, event: Exec) -> None:
        """The agent is each command that a client started, and any program that bears its preset's name."""
        actor, parent = event["id"], event["parent"]
        names = {os.path.basename(each).partition("-")[0] for each in (event["exe"], *event["argv"][:1])}
        if parent is None or self._commands.get(parent) == event["pid"]:
            self._commands[actor] = event["pid"]
        elif names.isdisjoint(self._policy.presets):
            self._tools[actor] = tool = self._tools.get(parent, actor)
            self._tool_pids.setdefault(tool, event["pid"])
        if self._policy.max_memory and (actor in self._tools or parent in self._tools):
            self._score(event["pid"], _FIRST_TO_GO if actor in self._tools else self._usual_score)

    def _score(self, pid: int, score: str) -> None:
        """By its folder in /proc, which stays that process's even if the pid is used again."""
        with suppress(OSError):
            folder = os.open(f"/proc/{pid}", os.O_PATH)
            try:
                cgroup = parse_cgroup(read_text(f"/proc/self/fd/{folder}/cgroup"))
                if cgroup.split("/")[-2:] == self._cgroup.agent.split("/")[-2:]:
                    write_text(f"/proc/self/fd/{folder}/oom_score_adj", score)
            finally:
                os.close(folder)

    def before_a_launch(self, ticket: int) -> None:
        if self._policy.max_memory:
            self._init.unlaunched.add(ticket)
        if self._is_shielded:
            self._monitor.ask({"kind": "shield", "helpers": None})
            self._is_shielded = False

    def _is_terminal_leader(self, pid: int) -> bool:
        with suppress(OSError):
            if self._recorder.probes.exec_id(pid) is None:
                stat = parse_stat(self._monitor.read(pid, "stat"))
                return (stat.parent, stat.session) == (self._init.pid, pid) and stat.terminal != 0
        return False

    def serve(self, ready: set[int]) -> bool:
        """True if it logged something."""
        if self._policy.max_memory and not (self._is_shielded or self._init.unlaunched):
            self._is_shielded = True
            helpers = list(filter(self._is_terminal_leader, self._cgroup.pids(but=self._init.pid)))
            # A host may withhold the capability. The tools are still the first to go.
            with suppress(OSError):
                self._monitor.ask({"kind": "shield", "helpers": helpers})
        if self.fileno() not in ready and self._killed_at is None and not self._victims:
            return False
        for file in self._files:
            os.pread(file, 1024, 0)
        logged = self._logged.total()
        self.look()
        return self._logged.total() > logged

    def _unlogged(self, limit: str) -> int:
        total = self._cgroup.figure(*_COUNTERS[limit]) if limit in self._limits else 0
        return (total or 0) - self._logged[limit]

    def _log(self, limit: str, count: int, by: int, *, killed: bool = False) -> None:
        self._logged[limit] += count
        event: LimitHit = {"kind": "limit", "time": now(), "by": by, "limit": limit, "count": count}
        self._recorder.note_counted(event | {"killed": True} if killed else event)

    def look(self, *, in_full: bool = False) -> None:
        """A limit that is hit again and again is logged each time that its count has doubled."""
        self._recorder.drain()
        self._look_at_memory(in_full)
        self._look_at_processes()
        for limit, weigh in (("max-processes", self._threads_of), ("max-cpus", self._is_running)):
            if (count := self._unlogged(limit)) and (in_full or count >= self._logged[limit]):
                # Once all is over, the earlier look is the better guess.
                if not (in_full and self._culprits.get(limit)):
                    self._culprits[limit] = self._heaviest(weigh) or self._culprits.get(limit, 0)
                self._log(limit, count, self._culprits[limit])

    def _look_at_memory(self, in_full: bool) -> None:
        while self._victims:
            self._log("max-memory", 1, self._victims.pop(0))
        moment, count = time.monotonic(), self._unlogged("max-memory")
        self._killed_at = (self._killed_at or moment) if count else None
        # A fork that ran no program has no exit in the log.
        if self._killed_at and (in_full or moment >= self._killed_at + _EXIT_SECONDS):
            self._log("max-memory", count, 0)
            self._killed_at = None

    def _look_at_processes(self) -> None:
        """While a tool holds every place, the agent can start nothing: no hook, and no `kill`."""
        refusals, moment = self._unlogged("max-processes") + self._logged["max-processes"], time.monotonic()
        is_refused, self._refusals = refusals > self._refusals, refusals
        is_full = (self._cgroup.figure("pids.current") or 0) > 0.9 * (self._policy.max_processes or 0)
        if not (is_full and (is_refused or self._full_since)):
            self._full_since = None
        elif self._full_since is None:
            self._full_since = moment
        elif is_refused and moment >= self._full_since + _FULL_SECONDS:
            self._full_since = None
            self._kill_largest_tool()

    def _by_exec(self) -> dict[int, int]:
        pids = self._cgroup.pids(but=self._init.pid)
        return {pid: actor for pid in pids if (actor := self._recorder.probes.exec_id(pid))}

    @staticmethod
    def _threads_of(pid: int) -> int:
        with suppress(OSError):
            return int(status_of(pid)["Threads"][0])
        return 1

    @staticmethod
    def _is_running(pid: int) -> int:
        with suppress(OSError):
            return status_of(pid)["State"][0] == "R"
        return 0

    def _weights(self, weigh: Callable[[int], int]) -> Counter[int]:
        """By tool, or else by the agent's own exec."""
        weights: Counter[int] = Counter()
        for pid, actor in self._by_exec().items():
            weights[self._tools.get(actor, actor)] += weigh(pid)
        return +weights

    def _heaviest(self, weigh: Callable[[int], int]) -> int:
        return next((actor for actor, _ in self._weights(weigh).most_common(1)), 0)

    def _kill_largest_tool(self) -> None:
        if (tool := self._heaviest(self._threads_of)) not in self._tools:
            return
        # Stopped first, or each death would make room for another fork. But a shell that saw its own
        # child stop would leave it as a job, and not report how it ended.
        for number, spared in ((signal.SIGSTOP, self._tool_pids[tool]), (signal.SIGKILL, None)):
            signalled: set[int | None] = {spared}
            for _ in range(_SIGNAL_ROUNDS):
                self._recorder.drain()
                pids = (pid for pid, actor in self._by_exec().items() if self._tools.get(actor) == tool)
                if not (found := [pid for pid in pids if pid not in signalled]):
                    break
                self._cgroup.send_signals(self._init.pid, number, only=found)
                signalled.update(found)
        self._log("max-processes", self._unlogged("max-processes"), tool, killed=True)

    def feedback(self, *, only_news: bool) -> str:
        """For the agent. That it is slowed is news only once."""
        self.look(in_full=True)
        hits = self._logged - self._told if only_news else +self._logged
        if only_news:
            hits["max-cpus"] *= not self._told["max-cpus"]
            self._told = self._logged.copy()
        stored = self._policy.to_json()
        return "\n".join(
            f"The session hit its limit {with_value(name, stored)}: {effect_of(name, count)}. {_ADVICE[name]}"
            for name, count in (+hits).items()
        )
