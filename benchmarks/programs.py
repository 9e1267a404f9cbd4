"""Where the kernel's time goes, by BPF program. Counting slows each run, so nothing else is timed here."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.arena import arena
from benchmarks.bpf_state import Program, counting, pinned_programs
from benchmarks.jobs import JOBS, Job
from benchmarks.live_session import idle_session
from benchmarks.race import run
from benchmarks.rounds import section
from benchmarks.tools import FUMEHOOD, NONE, Tool
from benchmarks.workbench import Workbench

_SMALLEST_SHARE = 0.01  # of the programs' time, to have a line
_JOB_SCALE = 0.25


def _line(name: str, runs: int, nanoseconds: int) -> str:
    return (
        f"{name:34}{runs:>12,} runs{nanoseconds / max(runs, 1):>10,.0f} ns each{nanoseconds / 1e6:>10,.1f} ms"
    )


def profile(
    bench: Workbench, tool: Tool, job: Job, label: str, read: Callable[[], list[Program]]
) -> list[str]:
    """The sum over all programs, then the costliest. The kernel counts their runs for every process."""
    with counting():
        before = {program.id: program for program in read()}
        seconds = run(bench, tool, job).alone
        spent = [
            (now.nanoseconds - before[now.id].nanoseconds, now.runs - before[now.id].runs, now)
            for now in read()
        ]
    total, all_runs = sum(each[0] for each in spent), sum(each[1] for each in spent)
    return [
        f"{_line(label, all_runs, total)}, {total / 1e9 / seconds:.1%} of the job's time",
        *(
            f"{_line(f'  {program.name}', runs, nanoseconds)}{program.instructions:>8,} instructions"
            for nanoseconds, runs, program in sorted(spent, reverse=True)
            if nanoseconds > total * _SMALLEST_SHARE
        ),
    ]


def profile_fumehood(bench: Workbench, job: Job) -> list[str]:
    with idle_session(bench) as session:
        read = partial(pinned_programs, session.pins)
        outside = profile(bench, NONE, job, "beside an idle session", read)
    return [*profile(bench, FUMEHOOD, job, "in a session", read), outside[0]]


def measure(bench: Workbench, scale: float, place: str) -> Iterator[str]:
    with arena(bench, place) as bench:
        for prepare in JOBS.values():
            job = prepare(bench, scale * _JOB_SCALE)
            yield section(f"programs, {job.title}, on {place}", profile_fumehood(bench, job))
