"""Whether time grows faster than the work: each job at its size, and at ten times that."""

import statistics
from collections.abc import Iterator

from benchmarks.arena import arena
from benchmarks.jobs import JOBS
from benchmarks.race import race, run
from benchmarks.rounds import section, verdict
from benchmarks.tools import FUMEHOOD, NONE
from benchmarks.workbench import Workbench

_FACTOR = 10


def _lines(small: dict[str, float], large: dict[str, float]) -> list[str]:
    growth = {name: large[name] / small[name] for name in small}
    lines = {
        name: f"{name:24}{small[name]:8.3f} s, then{large[name]:9.3f} s: {growth[name]:5.2f}x"
        for name in small
    }
    # What the job itself grows by is not Fumehood's doing.
    target = max(_FACTOR, growth[NONE.name])
    over = [times[FUMEHOOD.name] / times[NONE.name] for times in (small, large)]
    return [
        lines[NONE.name],
        f"{lines[FUMEHOOD.name]}  {verdict(f'{target:.2f}x', growth[FUMEHOOD.name] <= target)}",
        f"{'fumehood over none':24}{over[0]:8.2f}x,  then{over[1]:9.2f}x",
    ]


def measure(bench: Workbench, rounds: int, scale: float, place: str) -> Iterator[str]:
    with arena(bench, place) as bench:
        for prepare in JOBS.values():
            jobs = prepare(bench, scale), prepare(bench, scale * _FACTOR)
            run(bench, NONE, jobs[0])  # to fill the caches
            small, large = (
                {name: statistics.median(each.whole for each in runs) for name, runs in timings.items()}
                for timings, _ in (race(bench, [NONE, FUMEHOOD], job, rounds) for job in jobs)
            )
            title = f"growth, {jobs[0].title}, then {_FACTOR} times the work; on {place}, n={rounds}"
            yield section(title, _lines(small, large))
