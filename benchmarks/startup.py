"""What each tool adds to a command that does nothing. The warm-up leaves Fumehood's programs loaded."""

import statistics
import sys
from collections.abc import Sequence
from functools import partial

from benchmarks.arena import admit, arena
from benchmarks.ratios import ratio_text
from benchmarks.record_check import take_record
from benchmarks.rounds import SECONDS, Result, interleaved
from benchmarks.tools import CODEX, FUMEHOOD, FUMEHOOD_AS_USER, SANDBOX_RUNTIME, Tool
from benchmarks.workbench import ORDINARY_USER, Workbench


def _rival(bench: Workbench, tool: Tool) -> float:
    return bench.time(tool.wrap(bench, ["true"]))


def _session(bench: Workbench, *flags: str) -> float:
    seconds = bench.time(bench.session(["true"], *flags))
    take_record(bench, {"exec": 1, "exit": 1}, changed=0)
    return seconds


def measure(bench: Workbench, tools: Sequence[Tool], rounds: int, place: str) -> Result:
    with arena(bench, place) as bench:
        admitted, left_out = admit(bench, tools)
        trials = {tool.name: partial(_rival, bench, tool) for tool in admitted}
        if FUMEHOOD in admitted:
            trials[FUMEHOOD.name] = partial(_session, bench)
        if FUMEHOOD_AS_USER in admitted:
            trials[FUMEHOOD_AS_USER.name] = partial(_session, bench, "--user", ORDINARY_USER)
        trials["Python alone"] = partial(bench.time, [sys.executable, "-c", ""])
        samples = interleaved(trials, rounds)
    targets = {}
    if SANDBOX_RUNTIME in admitted:
        targets[FUMEHOOD.name] = statistics.median(samples[SANDBOX_RUNTIME.name]) / 2
    ratios = [
        f"{f'fumehood over {rival.name}':30}{ratio_text(samples[FUMEHOOD.name], samples[rival.name])}"
        for rival in (SANDBOX_RUNTIME, CODEX)
        if rival in admitted and FUMEHOOD in admitted
    ]
    title = f"startup: `true`, in a workspace on {place}; the target is half of sandbox-runtime's median"
    return Result(title, SECONDS, samples, targets, [*ratios, *left_out])
