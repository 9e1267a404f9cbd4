"""Times one job under several tools. Every run must give the job's output, and Fumehood's a whole record."""

import tempfile
import time
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.arena import excuse
from benchmarks.jobs import Job
from benchmarks.process_use import machine_cpu_seconds
from benchmarks.record_check import take_record
from benchmarks.rounds import turns
from benchmarks.tools import OURS, Tool
from benchmarks.workbench import BenchmarkError, Workbench, require_success

_ROUNDS_FOR_EACH_SLOW_RUN = 5


class Timing(NamedTuple):
    whole: float  # the command, from its start to its exit
    alone: float  # the job, from its first line of output to its last
    cpu: float  # of the whole machine, during `whole`


def time_job(bench: Workbench, tool: Tool, job: Job) -> Timing:
    command = tool.wrap(bench, ["sh", "-ec", f'cd "$0"; echo; {job.script}', job.folder])
    with tempfile.TemporaryFile("w+") as errors:
        start, cpu = time.perf_counter(), machine_cpu_seconds()
        with bench.start(command, errors) as process:
            lines = [(time.perf_counter(), line) for line in process.stdout or ()]
        whole, cpu = time.perf_counter() - start, machine_cpu_seconds() - cpu
        errors.seek(0)
        require_success(command, process.returncode, errors.read())
    if (output := "".join(line for _, line in lines)) != f"\n{job.output}":
        raise BenchmarkError(
            f"under {tool.name} the job printed {output[-100:]!r}, not {job.output[-100:]!r}"
        )
    return Timing(whole, lines[-1][0] - lines[0][0], cpu)


def run(bench: Workbench, tool: Tool, job: Job) -> Timing:
    bench = tool.bench(bench)
    job.clear()
    # Else this run would pay for the last one's writes.
    bench.call(["sync", "--file-system", bench.workspace])
    with tool.around(bench):
        timing = time_job(bench, tool, job)
    if tool in OURS:
        bench.wait_for_supervisors()
        take_record(bench, job.events, job.changed)
    return timing


def race(
    bench: Workbench, tools: Sequence[Tool], job: Job, rounds: int
) -> tuple[dict[str, list[Timing]], list[str]]:
    """The timings by tool, in the order of the rounds, and a line on each rival that failed."""
    timings: dict[str, list[Timing]] = {tool.name: [] for tool in tools}
    excuses = []
    for number, tool in turns(tools, rounds):
        if tool.name not in timings or (tool.is_slow and number * _ROUNDS_FOR_EACH_SLOW_RUN >= rounds):
            continue
        try:
            timings[tool.name].append(run(bench, tool, job))
        except (BenchmarkError, OSError) as error:
            excuses.append(excuse(tool, error))
            del timings[tool.name]
    return timings, excuses
