"""Processes that the supervisor forks to work for a session from outside it."""

import os
import signal
from collections.abc import Callable, Iterable
from contextlib import suppress

from fumehood.base.files import write_text
from fumehood.linux import libc
from fumehood.linux.forks import fork, succeeds_in_a_fork
from fumehood.linux.identity import Identity, become
from fumehood.linux.signals import CATCHABLE


def shed_supervisor(keep: Iterable[int]) -> None:
    """For a fork of the supervisor: gives up its descriptors, its signal handling and its favours."""
    signal.set_wakeup_fd(-1)
    for number in CATCHABLE:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    libc.close_all_but(keep)
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, 0, max(0, os.getpriority(os.PRIO_PROCESS, 0)))
        write_text("/proc/self/oom_score_adj", "0")


def run_detached(user: Identity, cgroup: str, work: Callable[[], object]) -> None:
    """Nobody waits for it, and it may outlive the session, so it moves to `cgroup`."""

    def detach() -> None:
        shed_supervisor(())
        with suppress(OSError):
            write_text(f"{cgroup}/cgroup.procs", "0")
        os.setsid()
        become(user)
        work()

    def leave_an_orphan() -> None:
        fork(detach)

    succeeds_in_a_fork(leave_an_orphan)


class WorkerProcesses:
    """Forks of the supervisor."""

    def __init__(self) -> None:
        self._pids: set[int] = set()

    def fork(self, keep: list[int], work: Callable[[], object], *, dies_with_us: bool = True) -> int:
        """It ends with the session at the latest."""
        supervisor = os.getpid()

        def main() -> int:
            libc.prctl(libc.PR_SET_PDEATHSIG, signal.SIGKILL * dies_with_us)
            # No signal comes for a death that has already happened.
            if dies_with_us and os.getppid() != supervisor:
                return 1
            shed_supervisor(keep)
            # systemd sends its SIGTERM to all, and the supervisor must end things in order.
            for number in (signal.SIGPIPE, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN)
            work()
            return 0

        self._pids.add(pid := fork(main))
        return pid

    def has_ended(self, worker: int) -> bool:
        return self.outcome(worker, wait=False) is not None

    def outcome(self, worker: int, *, wait: bool) -> bool | None:
        """Whether it did its work, or None while it runs. Only the first answer can be True."""
        if worker not in self._pids:
            return False
        ended, status = os.waitpid(worker, 0 if wait else os.WNOHANG)
        if not ended:
            return None
        self._pids.remove(worker)
        return status == 0

    def end(self) -> None:
        while self._pids:
            os.kill(pid := self._pids.pop(), signal.SIGKILL)
            os.waitpid(pid, 0)
