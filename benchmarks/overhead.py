"""What each tool adds to an everyday job."""

from collections.abc import Sequence
from dataclasses import replace

from benchmarks.arena import admit, arena
from benchmarks.jobs import JOBS
from benchmarks.live_session import idle_session
from benchmarks.race import race, run
from benchmarks.ratios import table
from benchmarks.rounds import section
from benchmarks.service import with_member
from benchmarks.tools import BUBBLEWRAP, NONE, OURS, Tool
from benchmarks.workbench import Workbench

# What a session would cost if it started at once and recorded nothing: mounts, and probes that only return.
_FLOOR = replace(BUBBLEWRAP, name="floor", around=idle_session)


def measure(bench: Workbench, name: str, tools: Sequence[Tool], rounds: int, scale: float, place: str) -> str:
    with arena(bench, place) as bench, with_member(bench) as bench:
        job = JOBS[name](bench, scale)
        admitted, left_out = admit(bench, tools)
        admitted += [_FLOOR] * (BUBBLEWRAP in admitted)
        run(bench, NONE, job)  # to fill the caches
        timings, failed = race(bench, admitted, job, rounds)
    targets = {tool.name: job.target for tool in OURS}
    return section(f"{job.title}, on {place}", [*table(timings, targets), *left_out, *failed])
