"""`fumehood watch` on a terminal, beside many live sessions: its CPU time when idle, and its delay."""

import fcntl
import os
import select
import struct
import subprocess
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from benchmarks.rounds import SECONDS, Result, Unit, interleaved
from benchmarks.scrape import live_sessions
from benchmarks.workbench import BenchmarkError, Workbench

_SESSIONS, _IDLE_SECONDS, _PATIENCE_SECONDS = 50, 10, 30
_PERCENT = Unit("% of a core", 2, more_is_better=False)
_MOST_PERCENT, _MOST_SECONDS = 2.0, 1.0


def _read_until(terminal: int, text: bytes | None, seconds: float) -> None:
    deadline, seen = time.monotonic() + seconds, b""
    while not (text and text in seen):
        if select.select([terminal], [], [], max(0, deadline - time.monotonic()))[0]:
            seen += os.read(terminal, 1 << 16)
        elif text:
            raise BenchmarkError(f"the view did not show {text!r}")
        else:
            return


@contextmanager
def _view(bench: Workbench) -> Iterator[tuple[int, psutil.Process]]:
    master, slave = os.openpty()
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 60, 120, 0, 0))
    command = ["env", "TERM=xterm-256color", *bench.fumehood("watch")]
    with subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave) as view:
        try:
            _read_until(master, f"{_SESSIONS} live".encode(), _PATIENCE_SECONDS)
            _read_until(master, None, 3)
            yield master, psutil.Process(view.pid)
        finally:
            view.kill()
            os.close(master)
            os.close(slave)


def _idle(terminal: int, view: psutil.Process) -> float:
    before = sum(view.cpu_times()[:4])
    _read_until(terminal, None, _IDLE_SECONDS)
    return 100 * (sum(view.cpu_times()[:4]) - before) / _IDLE_SECONDS


def _delay(bench: Workbench, terminal: int, session: str) -> float:
    """From the start of a whole `exec`, so it errs on the long side."""
    name, start = os.urandom(4).hex(), time.perf_counter()
    script = f"exec 2>&-; echo >{bench.folder}/{name}"
    with subprocess.Popen(bench.fumehood("exec", session, "--", "sh", "-c", script)):
        _read_until(terminal, name.encode(), _PATIENCE_SECONDS)
        return time.perf_counter() - start


def measure(bench: Workbench, rounds: int) -> Iterator[Result]:
    with live_sessions(bench, _SESSIONS), _view(bench) as (terminal, view):
        idle = interleaved({"idle": lambda: _idle(terminal, view)}, rounds)
        # The cursor is on the oldest, whose latest denial shows beneath the list.
        oldest = min(bench.state.glob("live/*.json"), key=os.path.getmtime).stem
        delays = interleaved({"a denial shows": lambda: _delay(bench, terminal, oldest)}, 5 * rounds)
    yield Result(f"watch: {_SESSIONS} live sessions", _PERCENT, idle, dict.fromkeys(idle, _MOST_PERCENT))
    yield Result("watch: delay", SECONDS, delays, dict.fromkeys(delays, _MOST_SECONDS))
