"""Fumehood against no tool and BCC's snoops, as ratios. The jobs are small, to suit an emulated guest."""

from collections.abc import Iterator, Sequence

from benchmarks import outside
from benchmarks.arena import admit, arena
from benchmarks.jobs import JOBS, Job
from benchmarks.live_session import BESIDE_A_SESSION
from benchmarks.programs import profile, profile_fumehood
from benchmarks.race import Timing, race, run
from benchmarks.ratios import ratio_text
from benchmarks.rounds import section
from benchmarks.snoops import snooping
from benchmarks.tools import FUMEHOOD, NONE
from benchmarks.workbench import BenchmarkError, Workbench

_SCALES = {"build": 0.012, "processes": 0.05, "unpack": 0.12, "grep": 0.07}


def _alone(runs: Sequence[Timing]) -> list[float]:
    return [each.alone for each in runs]


def _fumehood_lines(timings: dict[str, list[Timing]], job: Job, backend: str) -> list[str]:
    bare, inside, beside = (timings[tool.name] for tool in (NONE, FUMEHOOD, BESIDE_A_SESSION))
    whole = ratio_text([each.whole for each in inside], [each.whole for each in bare])
    return [
        f"{'fumehood, the job alone':34}{ratio_text(_alone(inside), _alone(bare), job.target)}",
        f"{'  with its start and end':34}{whole}",
        f"{BESIDE_A_SESSION.name:34}{ratio_text(_alone(beside), _alone(bare), outside.TARGETS[backend])}",
    ]


def _snoops(bench: Workbench, jobs: Sequence[Job], before: Sequence[list[Timing]]) -> Iterator[str]:
    """They start too slowly to be interleaved, so each baseline is the mean of a run before and after."""
    snooped, profiles = [], []
    with snooping(bench) as snoops:
        for job, earlier in zip(jobs, before, strict=True):
            runs = []
            for _ in earlier:
                runs.append(run(bench, NONE, job))
                snoops.catch_up()
            snooped.append(runs)
            profiles.append(profile(bench, NONE, job, "their programs", snoops.programs))
            snoops.catch_up()
        tally = list(snoops.tally())
    for job, earlier, runs, lines in zip(jobs, before, snooped, profiles, strict=True):
        baseline = [(each.alone + run(bench, NONE, job).alone) / 2 for each in earlier]
        ratio = f"{'execsnoop and opensnoop':34}{ratio_text(_alone(runs), baseline)}"
        yield section(f"bcc, {job.title}", [ratio, *lines])
    yield section("bcc: in all", tally)


def measure(bench: Workbench, rounds: int, scale: float) -> Iterator[str]:
    with arena(bench, "tmpfs") as bench:
        admit(bench, [FUMEHOOD])
        jobs, before = [JOBS[name](bench, scale * part) for name, part in _SCALES.items()], []
        for job in jobs:
            run(bench, NONE, job)  # to fill the caches
            timings, _ = race(bench, [NONE, FUMEHOOD, BESIDE_A_SESSION], job, rounds)
            before.append(timings[NONE.name])
            lines = [*_fumehood_lines(timings, job, bench.backend), *profile_fumehood(bench, job)]
            yield section(f"{bench.backend}, {job.title}, on tmpfs", lines)
        yield outside.after_the_last_session(bench)
        try:
            yield from _snoops(bench, jobs, before)
        except (BenchmarkError, OSError) as error:
            yield f"bcc: no figure for execsnoop and opensnoop, since {error}"
