"""Holds --max-execs. Each exec waits for the supervisor, which lets no more succeed than the limit.

The probes count the execs that succeed. One that was let go may fail, as most do in a search of PATH, so it
counts against the limit only until it is known how it ended.
"""

import errno
import os
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.files import read_text
from fumehood.enforce.policy.model import Policy
from fumehood.enforce.syscall_filter import EXECVE, EXECVEAT
from fumehood.linux.held_calls import HeldCall, HeldCalls
from fumehood.linux.libc import AT_FDCWD
from fumehood.observer.denials import too_many_execs
from fumehood.observer.recorder import Recorder
from fumehood.probes.enrolment import Enrolment
from fumehood.session.cgroup import wait_until

# After this long, an exec whose outcome cannot be told is taken to have succeeded.
_PATIENCE_SECONDS = 2.0
_PATH_MAX = 4096


class _UnderWay(NamedTuple):
    pid: int
    exec_id: int | None


def _process_of(thread: int) -> int:
    with suppress(OSError, ValueError):
        return int(read_text(f"/proc/{thread}/status").partition("\nTgid:")[2].partition("\n")[0])
    return thread


def _program_named(call: HeldCall) -> str | None:
    """Only for the record and the choice of errno: the caller can still change this memory."""
    folder, address = (AT_FDCWD, call.arguments[0]) if call.number == EXECVE else call.arguments[:2]
    try:
        with open(f"/proc/{call.thread}/mem", "rb", buffering=0) as memory:
            name = os.fsdecode(os.pread(memory.fileno(), _PATH_MAX, address).partition(b"\0")[0])
        is_cwd = folder & 0xFFFFFFFF == AT_FDCWD & 0xFFFFFFFF or name.startswith("/")
        start = os.readlink(f"/proc/{call.thread}/{'cwd' if is_cwd else f'fd/{folder & 0xFFFFFFFF}'}")
    except (OSError, OverflowError):
        return None
    return os.path.normpath(os.path.join(start, name))


class ExecGate:
    def __init__(
        self, listener: int, policy: Policy, init_pid: int, enrolment: Enrolment, recorder: Recorder
    ) -> None:
        self._calls = HeldCalls(listener)
        self._limit = policy.max_execs or 0
        self._policy = policy
        self._init_pid = init_pid
        self._enrolment = enrolment
        self._recorder = recorder
        self._waiting: deque[HeldCall] = deque()
        self._under_way: dict[int, _UnderWay] = {}

    def fileno(self) -> int:
        return self._calls.fileno()

    def serve(self) -> None:
        if not wait_until(self._answer_all, _PATIENCE_SECONDS, self._recorder.drain):
            while self._waiting:
                self._refuse(self._waiting.popleft())

    def _answer_all(self) -> bool:
        while call := self._calls.take():
            if call.thread == self._init_pid:
                self._calls.answer(call)  # the canary
            else:
                self._under_way.pop(call.thread, None)
                self._waiting.append(call)
        while self._waiting:
            if not self._has_room():
                self._under_way = {
                    thread: each
                    for thread, each in self._under_way.items()
                    if not self._has_ended(thread, each)
                }
            if self._has_room():
                self._let_go(self._waiting.popleft())
            elif self._enrolment.exec_count() >= self._limit:
                self._refuse(self._waiting.popleft())
            else:
                return False
        return True

    def _has_room(self) -> bool:
        return self._enrolment.exec_count() + len(self._under_way) < self._limit

    def _has_ended(self, thread: int, attempt: _UnderWay) -> bool:
        if self._enrolment.exec_id(attempt.pid) != attempt.exec_id:
            return True
        try:
            doing = read_text(f"/proc/{thread}/syscall").split()[0]
        except (FileNotFoundError, ProcessLookupError):
            # A thread takes its process's number in the middle of an exec.
            return not os.path.exists(f"/proc/{attempt.pid}")
        except OSError:
            return False
        return doing not in ("running", str(EXECVE), str(EXECVEAT))

    def _let_go(self, call: HeldCall) -> None:
        pid = _process_of(call.thread)
        self._under_way[call.thread] = _UnderWay(pid, self._enrolment.exec_id(pid))
        self._calls.answer(call)

    def _refuse(self, call: HeldCall) -> None:
        program = _program_named(call)
        if program and call.number == EXECVE and not os.path.lexists(f"/proc/{call.thread}/root{program}"):
            self._calls.answer(call, errno.ENOENT)
            return
        actor = self._enrolment.exec_id(_process_of(call.thread))
        self._recorder.note_denial(actor or 0, too_many_execs(self._policy, program or "?"))
        self._calls.answer(call, errno.EACCES)
