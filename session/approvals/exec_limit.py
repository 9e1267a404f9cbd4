"""Lets no more execs succeed than --max-execs.

The probes count the execs that succeed. One that was let go may fail, as most do in a search of PATH, so it
counts against the limit only until it is known how it ended.
"""

import os
from typing import NamedTuple

from fumehood.base.files import read_text
from fumehood.linux.arch import EXECVE, EXECVEAT
from fumehood.probes.registration import ProbeRegistration
from fumehood.session.approvals.held_exec import HeldExec


class _UnderWay(NamedTuple):
    pid: int
    exec_id: int | None


class ExecLimit:
    def __init__(self, limit: int, registration: ProbeRegistration) -> None:
        self._limit = limit
        self._registration = registration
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
            return False if self._registration.exec_count() >= self._limit else None
        self._under_way[held.call.thread] = _UnderWay(held.pid, self._registration.exec_id(held.pid))
        return True

    def _has_room(self) -> bool:
        return self._registration.exec_count() + len(self._under_way) < self._limit

    def _has_ended(self, thread: int, attempt: _UnderWay) -> bool:
        if self._registration.exec_id(attempt.pid) != attempt.exec_id:
            return True
        try:
            doing = read_text(f"/proc/{thread}/syscall").split()[0]
        except (FileNotFoundError, ProcessLookupError):
            # A thread takes its process's number in the middle of an exec.
            return not os.path.exists(f"/proc/{attempt.pid}")
        except OSError:
            return False
        return doing not in ("running", str(EXECVE), str(EXECVEAT))
