"""How many events a second reach the effect log. A run that lost any gives no figure."""

import time
from collections import defaultdict
from itertools import product

from benchmarks.record_check import take_record
from benchmarks.rounds import EVENTS_A_SECOND, Result, turns
from benchmarks.tools import FUMEHOOD_AS_USER
from benchmarks.workbench import Command, Workbench, shared

TARGET_RATE, SECONDS = 150_000, 20
_KINDS = ("create", "rename", "delete")
_WRITERS = {1: "one writer", 2: "two writers"}


def _rate(bench: Workbench, burst: Command, *, is_guarded: bool) -> float:
    """Over the whole command."""
    start = time.perf_counter()
    files = sum(map(int, bench.call(FUMEHOOD_AS_USER.wrap(bench, burst) if is_guarded else burst).split()))
    seconds = time.perf_counter() - start
    bench.wait_for_supervisors()
    if is_guarded:
        take_record(bench, dict.fromkeys(_KINDS, files), changed=0)
    return files * len(_KINDS) / seconds


def measure(bench: Workbench, rounds: int, scale: float) -> Result:
    program, seconds = str(bench.compile("burst")), f"{SECONDS * scale:g}"
    for number in range(max(_WRITERS)):
        (bench.workspace / str(number)).mkdir()
        shared(bench.workspace / str(number))
    samples = defaultdict(list)
    for _, (writers, is_guarded) in turns(list(product(_WRITERS, (True, False))), rounds):
        rate = _rate(bench, [program, seconds, str(writers)], is_guarded=is_guarded)
        samples[_WRITERS[writers] + ("" if is_guarded else ", unguarded")].append(rate)
    title = f"events: a burst of {seconds} s on tmpfs, at full speed; every record was complete"
    return Result(title, EVENTS_A_SECOND, samples, dict.fromkeys(_WRITERS.values(), float(TARGET_RATE)))
