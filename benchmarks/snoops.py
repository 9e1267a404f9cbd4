"""BCC's execsnoop and opensnoop, unchanged, each printing to a file."""

import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.bpf_state import Program, programs_held_by
from benchmarks.workbench import BenchmarkError, Workbench

_SECONDS_TO_COMPILE, _SECONDS_TO_CATCH_UP = 900, 60
# Like Fumehood, opensnoop passes over opens for reading in the kernel.
_OPTIONS = {
    "execsnoop": (),
    "opensnoop": ("--buffer-pages", "1024", "-fO_WRONLY", "-fO_RDWR", "-fO_CREAT", "-fO_TRUNC"),
}


class Snoops:
    def __init__(self, bench: Workbench, processes: dict[str, subprocess.Popen[bytes]]) -> None:
        self._bench, self._processes = bench, processes

    def _output(self, name: str) -> str:
        text = (self._bench.folder / name).read_text(errors="replace")
        if self._processes[name].poll() is not None:
            raise BenchmarkError(f"{name} has ended:\n{text.rstrip()}")
        return text

    def catch_up(self, seconds: float = _SECONDS_TO_CATCH_UP) -> None:
        """Until both have told of a new exec and open, and so of all before."""
        mark, deadline = f"mark-{time.monotonic_ns()}", time.monotonic() + seconds
        while not all(mark in self._output(name) for name in self._processes):
            if time.monotonic() > deadline:
                raise BenchmarkError(f"the snoops told of nothing for {seconds:g} s")
            self._bench.call(["touch", self._bench.folder / mark])
            time.sleep(0.5)

    def programs(self) -> list[Program]:
        return [program for process in self._processes.values() for program in programs_held_by(process.pid)]

    def tally(self) -> Iterator[str]:
        for name in self._processes:
            text = self._output(name)
            lines, lost = text.count("\n"), sum(map(int, re.findall(r"Possibly lost (\d+)", text)))
            yield f"{name} printed {lines:,} lines, and said that it lost {lost:,} events"


@contextmanager
def snooping(bench: Workbench) -> Iterator[Snoops]:
    """They have compiled their programs, and are at work, before this is entered."""
    environment = {**(bench.environment or {}), "PYTHONUNBUFFERED": "1"}
    with ExitStack() as stack:
        processes = {}
        for name, options in _OPTIONS.items():
            with (bench.folder / name).open("wb") as output:
                process = subprocess.Popen(
                    [f"{name}-bpfcc", *options],
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                )
            processes[name] = stack.enter_context(process)
            stack.callback(process.kill)
        snoops = Snoops(bench, processes)
        snoops.catch_up(_SECONDS_TO_COMPILE)
        yield snoops
