"""What each tool adds to an everyday job."""

from collections.abc import Sequence

from benchmarks.arena import admit, arena
from benchmarks.jobs import JOBS
from benchmarks.race import race, run
from benchmarks.ratios import table
from benchmarks.rounds import section
from benchmarks.service import with_member
from benchmarks.tools import NONE, OURS, Tool
from benchmarks.workbench import Workbench


def measure(bench: Workbench, name: str, tools: Sequence[Tool], rounds: int, scale: float, place: str) -> str:
    with arena(bench, place) as bench, with_member(bench) as bench:
        job = JOBS[name](bench, scale)
        admitted, left_out = admit(bench, tools)
        run(bench, NONE, job)  # to fill the caches
        timings, failed = race(bench, admitted, job, rounds)
    targets = {tool.name: job.target for tool in OURS}
    return section(f"{job.title}, on {place}", [*table(timings, targets), *left_out, *failed])
