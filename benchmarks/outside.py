"""What a live session costs the processes outside it, and that nothing stays attached after the last."""

import os
import time
from collections.abc import Iterator

from benchmarks.arena import arena
from benchmarks.bpf_state import linked_programs, pinned_programs
from benchmarks.jobs import JOBS
from benchmarks.live_session import BESIDE_A_SESSION, idle_session
from benchmarks.race import race, run
from benchmarks.ratios import table
from benchmarks.rounds import section
from benchmarks.tools import NONE
from benchmarks.workbench import BenchmarkError, Workbench

TARGETS = {"bpf-lsm": 1.02, "namespace": 1.04}
_SECONDS_TO_DETACH = 10


def after_the_last_session(bench: Workbench) -> str:
    with idle_session(bench) as session:
        ours = {program.id for program in pinned_programs(session.pins)}
        if not (linked := ours & linked_programs()):
            raise BenchmarkError("the kernel lists no link to the programs of a live session")
    title = "outside: after the last session"
    # The kernel frees a link a little after its pin is removed.
    deadline = time.monotonic() + _SECONDS_TO_DETACH
    while left := ours & linked_programs():
        if not session.pins.is_idle():
            return section(title, ["no figure: another session is live, which spoils the runs with none too"])
        if time.monotonic() > deadline:
            raise BenchmarkError(f"{len(left)} programs are still attached, with no session")
        time.sleep(0.05)
    if os.path.exists(session.cgroup):
        raise BenchmarkError(f"{session.cgroup} is left, with its programs")
    lines = [
        f"the kernel lists no link to any of the {len(ours)} programs; it had {len(linked)} during it",
        "the others attach only to a session's cgroup, which is gone",
    ]
    return section(title, lines)


def measure(bench: Workbench, rounds: int, scale: float, place: str) -> Iterator[str]:
    with arena(bench, place) as bench:
        for prepare in JOBS.values():
            job = prepare(bench, scale)
            run(bench, NONE, job)  # to fill the caches
            timings, _ = race(bench, [NONE, BESIDE_A_SESSION], job, rounds)
            yield section(
                f"outside, {job.title}, on {place}",
                table(timings, {BESIDE_A_SESSION.name: TARGETS[bench.backend]}),
            )
        yield after_the_last_session(bench)
