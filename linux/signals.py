"""Signals as something to wait for beside descriptors."""

import os
import select
import signal
from collections.abc import Iterable

# What a user or a terminal may send to a job.
JOB_SIGNALS = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGTSTP,
    signal.SIGCONT,
    signal.SIGWINCH,
)
# What stops a background job that uses its terminal.
TERMINAL_STOPS = (signal.SIGTTIN, signal.SIGTTOU)
CATCHABLE = tuple(number for number in range(1, 32) if number not in (signal.SIGKILL, signal.SIGSTOP))


class SignalQueue:
    def __init__(self, caught: Iterable[int], ignored: Iterable[int] = ()) -> None:
        self._pipe, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)
        for number in caught:
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def fileno(self) -> int:
        return self._pipe

    def take(self) -> bytes:
        """A signal's number in each byte."""
        try:
            return os.read(self._pipe, 256)
        except BlockingIOError:
            return b""


def take_default_action(number: int, target: int) -> None:
    """Signals `target`, which includes this process, as if this process had no handler."""
    handler = signal.signal(number, signal.SIG_DFL)
    os.kill(target, number)
    signal.signal(number, handler)


def wait_for(readable: Iterable[int], seconds: float | None = None, writable: Iterable[int] = ()) -> set[int]:
    """The descriptors that are ready, or closed at the far end."""
    wanted = dict.fromkeys(readable, select.POLLIN)
    for descriptor in writable:
        wanted[descriptor] = wanted.get(descriptor, 0) | select.POLLOUT
    poll = select.poll()
    for descriptor, events in wanted.items():
        poll.register(descriptor, events)
    milliseconds = None if seconds is None else min(max(seconds, 0), 86400) * 1000
    return {descriptor for descriptor, _ in poll.poll(milliseconds)}
