"""Forks that work for a session from outside it."""

import importlib
import os
import signal
from collections.abc import Callable, Iterable
from contextlib import suppress

from fumehood.base.files import write_text
from fumehood.linux import libc
from fumehood.linux.forks import fork
from fumehood.linux.identity import Identity, begin_dropping, drop_capabilities
from fumehood.linux.signals import CATCHABLE


def start_afresh(keep: Iterable[int]) -> None:
    """For a fork: gives up its parent's descriptors, signal handling and favours."""
    signal.set_wakeup_fd(-1)
    for number in CATCHABLE:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    libc.close_all_but(keep)
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, 0, max(0, os.getpriority(os.PRIO_PROCESS, 0)))
        write_text("/proc/self/oom_score_adj", "0")


def favour(*pids: int) -> None:
    """The record should outlast a busy or greedy session. A host may refuse either."""
    for pid in pids:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, pid) - 10)
        with suppress(OSError):
            write_text(f"/proc/{pid}/oom_score_adj", "-500")


def run_unprivileged(module: str, user: Identity, *arguments: object) -> None:
    """In a fork of root's. Root imports none of that module: this process first gives up its privilege.

    The module's `prepare` may still read any file, since the installation may be closed to `user`. It imports
    all that is needed, and returns the rest of the work, which has no capability.
    """
    begin_dropping(user)
    work = importlib.import_module(module).prepare(*arguments)
    drop_capabilities()
    work()


class WorkerProcesses:
    def __init__(self) -> None:
        self._pids: set[int] = set()

    def fork(self, keep: list[int], work: Callable[[], object], *, dies_with_us: bool = True) -> int:
        """It ends with the session at the latest."""
        parent = os.getpid()

        def main() -> int:
            libc.prctl(libc.PR_SET_PDEATHSIG, signal.SIGKILL * dies_with_us)
            # No signal comes for a death that has already happened.
            if dies_with_us and os.getppid() != parent:
                return 1
            start_afresh(keep)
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
