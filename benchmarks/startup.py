"""What each tool adds to a command that does nothing. The warm-up leaves Fumehood's programs loaded."""

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial

from benchmarks.arena import admit, arena
from benchmarks.process_use import machine_cpu_seconds
from benchmarks.ratios import ratio_text
from benchmarks.record_check import take_record
from benchmarks.rounds import SECONDS, Result, interleaved
from benchmarks.service import SECONDS_FOR_A_SPARE, as_member
from benchmarks.tools import CODEX, FUMEHOOD, FUMEHOOD_AS_USER, SANDBOX_RUNTIME, Tool
from benchmarks.workbench import ORDINARY_USER, Workbench

_MEMBER = "fumehood-member"  # through the service
_TARGETS = {(FUMEHOOD.name, SANDBOX_RUNTIME.name): 0.5, (_MEMBER, CODEX.name): 0.7}


def _rival(bench: Workbench, tool: Tool) -> float:
    return bench.time(tool.wrap(bench, ["true"]))


def _session(bench: Workbench, *flags: str) -> float:
    return bench.time(bench.session(["true"], *flags))


def _members_session(bench: Workbench) -> float:
    """The pause counts for its CPU time, since the service then prepares the next start."""
    seconds = _session(bench)
    time.sleep(SECONDS_FOR_A_SPARE)
    return seconds


def _checked(trial: Callable[[], float], spent: list[float], benches: Sequence[Workbench]) -> float:
    """Notes its CPU time in `spent`, and checks the record that it has left in any of the benches."""
    before = machine_cpu_seconds()
    seconds = trial()
    spent.append(machine_cpu_seconds() - before)
    for bench in benches:
        take_record(bench, {"exec": 1, "exit": 1}, changed=0)
    return seconds


def measure(bench: Workbench, tools: Sequence[Tool], rounds: int, place: str) -> Result:
    with arena(bench, place) as bench, as_member(bench) as member:
        admitted, left_out = admit(bench, tools)
        trials = {tool.name: partial(_rival, bench, tool) for tool in admitted}
        if FUMEHOOD in admitted:
            trials[FUMEHOOD.name] = partial(_session, bench)
        if FUMEHOOD_AS_USER in admitted:
            trials[FUMEHOOD_AS_USER.name] = partial(_session, bench, "--user", ORDINARY_USER)
        if FUMEHOOD in admitted:
            trials[_MEMBER] = partial(_members_session, member)
        trials["Python alone"] = partial(bench.time, [sys.executable, "-c", ""])
        cpu: dict[str, list[float]] = {name: [] for name in trials}
        records = {FUMEHOOD.name: [bench], FUMEHOOD_AS_USER.name: [bench], _MEMBER: [member]}
        checked = {name: partial(_checked, trials[name], cpu[name], records.get(name, ())) for name in trials}
        samples = interleaved(checked, rounds)
    ratios = [
        f"{f'{ours} over {rival.name}':38}"
        + ratio_text(samples[ours], samples[rival.name], _TARGETS.get((ours, rival.name)))
        for ours in (FUMEHOOD.name, _MEMBER)
        for rival in (SANDBOX_RUNTIME, CODEX)
        if rival in admitted and FUMEHOOD in admitted
    ]
    cpu_lines = [f"{f'{name}, mean CPU time':38}{statistics.mean(cpu[name]):6.3f} s" for name in trials]
    title = f"startup: `true`, in a workspace on {place}"
    return Result(title, SECONDS, samples, {}, [*ratios, *cpu_lines, *left_out])
