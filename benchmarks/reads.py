"""What each level of --record-reads adds to the same session at `none`, and the memory that reads take."""

import os
import shutil
from collections.abc import Iterator
from functools import partial

from benchmarks.arena import arena
from benchmarks.jobs import Job, build, grep
from benchmarks.race import time_job
from benchmarks.ratios import ratio_text
from benchmarks.record_check import count_events
from benchmarks.rounds import scaled, section, turns
from benchmarks.tools import Tool
from benchmarks.workbench import BenchmarkError, Command, Workbench

_TARGETS = {"none": None, "secrets": 1.03, "roots": 1.10, "all": None}
_FILES_IN_A_FOLDER = 1_000


def _session(level: str, bench: Workbench, command: Command) -> Command:
    return bench.session(command, "--record-reads", level, "--max-log", "1024G")


def _take_reads(bench: Workbench) -> int:
    """How many the only record holds. It is then removed."""
    bench.wait_for_supervisors()
    record = bench.only_record()
    counts = count_events(record / "effects.jsonl", ("read", "lost"))
    shutil.rmtree(record)
    if counts["lost"]:
        raise BenchmarkError("events were lost")
    return counts["read"]


def _cost(bench: Workbench, job: Job, rounds: int) -> str:
    timings: dict[str, list[float]] = {level: [] for level in _TARGETS}
    reads = {}
    # The first round fills the caches.
    for number, level in turns(list(_TARGETS), rounds + 1):
        job.clear()
        timing = time_job(bench, Tool(level, partial(_session, level)), job)
        reads[level] = _take_reads(bench)
        timings[level] += [timing.whole] * bool(number)
    baseline = timings.pop("none")
    lines = [
        f"{level:10}{reads[level]:>10,} reads  {ratio_text(times, baseline, _TARGETS[level])}"
        for level, times in timings.items()
    ]
    return section(f"reads, {job.title}; over level none, {min(baseline):.2f} s at best", lines)


def _peaks(bench: Workbench, files: int) -> str:
    """Of the client and all beneath it, which includes the supervisor."""
    for number in range(files):
        folder = bench.workspace / "many" / str(number // _FILES_IN_A_FOLDER)
        if not number % _FILES_IN_A_FOLDER:
            folder.mkdir(parents=True, exist_ok=True)
        os.close(os.open(folder / str(number), os.O_CREAT, 0o644))
    script = 'for each in many/*; do cat "$each"/*; done'
    with bench.start(_session("roots", bench, ["sh", "-c", script])) as client:
        peak = os.wait4(client.pid, 0)[2].ru_maxrss
    if (reads := _take_reads(bench)) != files:
        raise BenchmarkError(f"the record has {reads:,} reads, not {files:,}")
    return f"{files:>10,} distinct files{peak / 1024:>8.1f} MiB"


def measure(bench: Workbench, rounds: int, scale: float, place: str) -> Iterator[str]:
    with arena(bench, place) as bench:
        for prepare in (build, grep):
            yield _cost(bench, prepare(bench, scale), rounds)
        lines = [_peaks(bench, scaled(files, scale)) for files in (100_000, 1_000_000)]
        yield section(
            "reads: the peak resident memory of the session's largest process, at level roots", lines
        )
