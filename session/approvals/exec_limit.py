"""Lets no more execs succeed than --max-execs.

The probes count the execs that succeed. One that was let go may fail, as most do in a search of PATH, so it
counts against the limit only until it is known how it ended.
"""

from contextlib import suppress
from typing import NamedTuple

from fumehood.linux.arch import call_number
from fumehood.probes.reader import ProbeReader
from fumehood.session.approvals.held_exec import HeldExec
from fumehood.session.monitor_link import MonitorLink


class _UnderWay(NamedTuple):
    pid: int
    exec_id: int | None


class ExecLimit:
    def __init__(self, limit: int, probes: ProbeReader, monitor: MonitorLink) -> None:
        self._limit = limit
        self._probes, self._monitor = probes, monitor
        self._under_way: dict[int, _UnderWay] = {}

    def note_return(self, thread: int) -> None:
        """A thread that execs again has ended its last attempt."""
        self._under_way.pop(thread, None)

    def admit(self, held: HeldExec) -> bool | None:
        """None while that depends on execs that are under way."""
        if not self._has_room():
            self._under_way = {
                thread: each for thread, each in self._under_way.items() if not self._has_ended(thread, each)
            }
        if not self._has_room():
            return False if self._probes.exec_count() >= self._limit else None
        self._under_way[held.call.thread] = _UnderWay(held.pid, self._probes.exec_id(held.pid))
        return True

    def _has_room(self) -> bool:
        return self._probes.exec_count() + len(self._under_way) < self._limit

    def _has_ended(self, thread: int, attempt: _UnderWay) -> bool:
        if self._probes.exec_id(attempt.pid) != attempt.exec_id:
            return True
        try:
            doing = self._monitor.read(thread, "syscall").split()[0]
        except (FileNotFoundError, ProcessLookupError):
            # A thread takes its process's number in the middle of an exec.
            return not self._is_there(attempt.pid)
        except OSError:
            return False
        return doing not in ("running", str(call_number("execve")), str(call_number("execveat")))

    def _is_there(self, pid: int) -> bool:
        with suppress(FileNotFoundError, ProcessLookupError):
            return bool(self._monitor.read(pid, "stat"))
        return False
