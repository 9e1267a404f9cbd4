"""What each tool adds to a command that does nothing. The warm-up leaves Fumehood's programs loaded."""

import statistics
import sys
import time
from collections.abc import Sequence
from functools import partial

from benchmarks.arena import admit, arena
from benchmarks.ratios import ratio_text
from benchmarks.record_check import take_record
from benchmarks.rounds import SECONDS, Result, interleaved
from benchmarks.service import SECONDS_FOR_A_SPARE, as_member
from benchmarks.tools import CODEX, FUMEHOOD, FUMEHOOD_AS_USER, SANDBOX_RUNTIME, Tool
from benchmarks.workbench import ORDINARY_USER, Workbench

_MEMBER = "fumehood-member"  # through the service


def _rival(bench: Workbench, tool: Tool) -> float:
    return bench.time(tool.wrap(bench, ["true"]))


def _session(bench: Workbench, *flags: str) -> float:
    seconds = bench.time(bench.session(["true"], *flags))
    take_record(bench, {"exec": 1, "exit": 1}, changed=0)
    return seconds


def _members_session(bench: Workbench) -> float:
    seconds = _session(bench)
    time.sleep(SECONDS_FOR_A_SPARE)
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
        samples = interleaved(trials, rounds)
    targets = {}
    if SANDBOX_RUNTIME in admitted:
        targets[FUMEHOOD.name] = statistics.median(samples[SANDBOX_RUNTIME.name]) / 2
    if CODEX in admitted and FUMEHOOD in admitted:
        targets[_MEMBER] = statistics.median(samples[CODEX.name])
    ratios = [
        f"{f'{ours} over {rival.name}':38}{ratio_text(samples[ours], samples[rival.name])}"
        for ours in (FUMEHOOD.name, _MEMBER)
        for rival in (SANDBOX_RUNTIME, CODEX)
        if rival in admitted and FUMEHOOD in admitted
    ]
    title = f"startup: `true`, in a workspace on {place}; the targets are half of sandbox-runtime, and Codex"
    return Result(title, SECONDS, samples, targets, [*ratios, *left_out])
