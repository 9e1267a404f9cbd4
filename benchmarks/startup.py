"""What each tool adds to a command that does nothing. The warm-up leaves Fumehood's programs loaded."""

import statistics
import sys
import time
from collections.abc import Sequence
from functools import partial

from benchmarks.arena import admit, arena
from benchmarks.process_use import machine_cpu_seconds
from benchmarks.ratios import ratio_text
from benchmarks.record_check import take_record
from benchmarks.rounds import SECONDS, Result, interleaved
from benchmarks.service import SECONDS_FOR_A_SPARE, with_member
from benchmarks.tools import CODEX, FUMEHOOD, MEMBER, OURS, SANDBOX_RUNTIME, Tool
from benchmarks.workbench import Workbench

_TARGETS = {(FUMEHOOD, SANDBOX_RUNTIME): 0.5, (MEMBER, CODEX): 0.7}


def _start(bench: Workbench, tool: Tool, cpu: list[float]) -> float:
    """A member's CPU time takes in the service's preparing of the next start."""
    bench, before = tool.bench(bench), machine_cpu_seconds()
    seconds = bench.time(tool.wrap(bench, ["true"]))
    time.sleep(SECONDS_FOR_A_SPARE * (tool is MEMBER))
    cpu.append(machine_cpu_seconds() - before)
    if tool in OURS:
        take_record(bench, {"exec": 1, "exit": 1}, changed=0)
    return seconds


def measure(bench: Workbench, tools: Sequence[Tool], rounds: int, place: str) -> Result:
    with arena(bench, place) as bench, with_member(bench) as bench:
        admitted, left_out = admit(bench, tools)
        cpu: dict[str, list[float]] = {tool.name: [] for tool in admitted}
        trials = {tool.name: partial(_start, bench, tool, cpu[tool.name]) for tool in admitted}
        trials["Python alone"] = partial(bench.time, [sys.executable, "-c", ""])
        samples = interleaved(trials, rounds)
    ratios = [
        f"{f'{ours.name} over {rival.name}':38}"
        + ratio_text(samples[ours.name], samples[rival.name], _TARGETS.get((ours, rival)))
        for ours in (FUMEHOOD, MEMBER)
        for rival in (SANDBOX_RUNTIME, CODEX)
        if rival in admitted and ours in admitted
    ]
    cpu_lines = [f"{f'{name}, mean CPU time':38}{statistics.mean(each):6.3f} s" for name, each in cpu.items()]
    title = f"startup: `true`, in a workspace on {place}"
    return Result(title, SECONDS, samples, {}, [*ratios, *cpu_lines, *left_out])
