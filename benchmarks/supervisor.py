"""The supervisor's memory and idle CPU time, and what its memory grows with."""

import shlex
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks import process_use
from benchmarks.live_session import LiveSession, idle_session, live_session
from benchmarks.process_use import Memory
from benchmarks.rounds import scaled, section, verdict
from benchmarks.workbench import Workbench

TARGET_BYTES, _TARGET_WITH_CHANGES = 30 << 20, 200 << 20
_IDLE_SECONDS = 10
_FIXED_NAMES, _FACTOR = 100, 10
# The log catches up after each, so that the smallest ring is enough.
_FILES_IN_A_BATCH = 10_000


def _mebibytes(size: int) -> str:
    return f"{size / 2**20:.1f} MiB"


def _memory_line(label: str, memory: Memory) -> str:
    anonymous, resident, proportional = map(_mebibytes, memory[:3])
    return f"{label:28}{resident:>10} resident: {anonymous} anonymous, the rest files; PSS {proportional}"


def _peak_line(session: LiveSession, memory: Memory, target: int) -> str:
    session.end()
    peak = max(process_use.peak_until_exit(session.supervisor) - memory.ring, memory.resident)
    line = f"{'peak, with the end':28}{_mebibytes(peak):>10} resident"
    return f"{line}  {verdict(_mebibytes(target), peak <= target)}"


def _idle(bench: Workbench, seconds: float) -> str:
    with idle_session(bench) as session:
        pid = session.supervisor
        ticks, wake_ups = process_use.ticks(pid), process_use.wake_ups(pid)
        time.sleep(seconds)
        ticks, wake_ups = process_use.ticks(pid) - ticks, process_use.wake_ups(pid) - wake_ups
        memory = process_use.memory(pid)
        cpu = f"{ticks} ticks of CPU, {wake_ups} wake-ups  {verdict('no CPU', ticks == 0)}"
        lines = [
            f"{f'in {seconds:g} s':28}{cpu}",
            _memory_line("memory", memory),
            _peak_line(session, memory, TARGET_BYTES),
            f"{'ring buffer':28}{_mebibytes(memory.ring):>10} besides",
        ]
    return section("supervisor: idle. Each figure of memory leaves out the ring buffer", lines)


def _growth(bench: Workbench, program: Path, files: int, *, keeps: bool, is_fixed: bool) -> list[str]:
    """After `files`, and after ten times as many. With a fixed set of names, the unit is the event."""
    total, mode = files * _FACTOR, "keep" if keeps else "remove"
    names, per_file, unit = (_FIXED_NAMES, 2, "event") if is_fixed else (total, 1, "file")
    bench = replace(bench, workspace=bench.workspace / f"{mode}-{unit}")
    bench.workspace.mkdir()
    events, changed = {"create": total, "delete": 0 if keeps else total}, total if keeps else 0
    memories, lines = [], []
    with live_session(bench, events, changed) as session:
        for start, end in ((0, files), (files, total)):
            for first in range(start, end, _FILES_IN_A_BATCH):
                count = min(_FILES_IN_A_BATCH, end - first)
                session.run(shlex.join(map(str, (program, mode, first, count, names))))
            memories.append(process_use.memory(session.supervisor))
            lines.append(_memory_line(f"after {end * per_file:,} {unit}s", memories[-1]))
        lines.append(_peak_line(session, memories[-1], _TARGET_WITH_CHANGES if keeps else TARGET_BYTES))
    each = (memories[1].anonymous - memories[0].anonymous) / ((total - files) * per_file)
    return [*lines, f"{'growth':28}{each:,.1f} bytes for each {unit}"]


def measure(bench: Workbench, scale: float) -> Iterator[str]:
    program = bench.compile("files")
    yield _idle(bench, _IDLE_SECONDS * min(scale, 1))
    for title, files, keeps, is_fixed in (
        (f"the same {_FIXED_NAMES} files, made and removed over and over", 50_000, False, True),
        ("distinct files that stay", 100_000, True, False),
        ("distinct files, each made and removed", 10_000, False, False),
    ):
        lines = _growth(bench, program, scaled(files, scale), keeps=keeps, is_fixed=is_fixed)
        yield section(f"supervisor: {title}", lines)
