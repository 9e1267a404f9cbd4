"""Runs BCC's own execsnoop and opensnoop, unchanged, and reads what they print."""

import os
import re
import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from tests.guests.errors import require
from tests.lab import SYSTEM_PATH, wait_for

_SECONDS_TO_COMPILE = 1200
_OPTIONS = {
    "execsnoop": ("--quote", "--max-args", "32"),
    "opensnoop": ("--full-path", "-e", "--buffer-pages", "1024"),
}
_EXEC_LINE = re.compile(r'(.{16}) (\d+) +\S+ +0 "(.*)"')
_OPEN_LINE = re.compile(r"(\d+) +(.{16}) +-?\d+ +(\d+) ([0-7]{8}) (.*)")


class Exec(NamedTuple):
    pid: int
    name: str
    program: str
    arguments: tuple[str, ...]  # without the zeroth


class Open(NamedTuple):
    pid: int
    name: str
    error: int
    flags: int
    path: str


@dataclass
class Testimony:
    execs: list[Exec]
    opens: list[Open]


def _fields(pattern, line):
    match = pattern.fullmatch(line)
    assert match, f"a witness said: {line}"
    return match.groups()


def _exec(line):
    name, pid, quoted = _fields(_EXEC_LINE, line)
    program, *arguments = (word.replace('\\"', '"') for word in quoted.split('" "'))
    return Exec(int(pid), name.rstrip(), program, tuple(arguments))


def _open(line):
    pid, name, error, flags, path = _fields(_OPEN_LINE, line)
    return Open(int(pid), name.rstrip(), int(error), int(flags, 8), path)


def host_path(lab, path):
    """opensnoop gives a working folder from the top of its own filesystem."""
    return f"{lab.top.parent}{path}" if path.startswith(f"/{lab.top.name}/") else path


class _Snoop:
    def __init__(self, name, uid, folder):
        self._output = folder / name
        command = [require(f"{name}-bpfcc", "bpfcc-tools"), "--uid", str(uid), *_OPTIONS[name]]
        with self._output.open("wb") as output:
            # BCC tells of lost samples on stderr. Such a line parses as no event, which fails the test.
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            environment = {"PATH": SYSTEM_PATH, "PYTHONUNBUFFERED": "1"}
            self.process = subprocess.Popen(command, env=environment, **streams)

    def text(self):
        text = os.fsdecode(self._output.read_bytes())
        assert self.process.poll() is None, f"{self._output.name} has ended:\n{text}"
        return text

    def wait_until_ready(self):
        deadline = time.monotonic() + _SECONDS_TO_COMPILE
        while "COMM" not in self.text():
            assert time.monotonic() < deadline, f"gave up waiting for {self._output.name} to start"
            time.sleep(1)
        # execsnoop's buffer is small and has no option, so it must never wait for a CPU.
        os.sched_setscheduler(self.process.pid, os.SCHED_FIFO, os.sched_param(1))

    def lines_between(self, first, last):
        text = self.text()
        return text[text.rindex(first) : text.index(last)].split("\n")[1:-1]

    def stop(self):
        self.process.kill()
        self.process.wait()


class Witnesses:
    """They see all that one user does, and so owe nothing to Fumehood's idea of who is in a session."""

    def __init__(self, lab, snoops):
        self._lab, self._snoops = lab, snoops

    def _mark(self):
        """An exec and an open that both have told of, and with it everything before."""
        mark = f"mark-{os.urandom(4).hex()}"

        def is_seen():
            self._lab.call("touch", self._lab.root / mark, **self._lab.as_user())
            return all(mark in snoop.text() for snoop in self._snoops)

        wait_for(is_seen, "the witnesses to catch up")
        return mark

    @contextmanager
    def watching(self):
        """The testimony is filled in on leaving."""
        testimony, first = Testimony([], []), self._mark()
        yield testimony
        last = self._mark()
        execs, opens = (snoop.lines_between(first, last) for snoop in self._snoops)
        testimony.execs += map(_exec, execs)
        testimony.opens += map(_open, opens)


@contextmanager
def witnesses_of(lab):
    """Each compiles its probes as it starts, which is slow under emulation."""
    with ExitStack() as stack:
        snoops = []
        for name in _OPTIONS:
            snoops.append(_Snoop(name, lab.uid, lab.top))
            stack.callback(snoops[-1].stop)
        for snoop in snoops:
            snoop.wait_until_ready()
        yield Witnesses(lab, snoops)
