"""How many events a second reach the effect log. A run that lost any gives no figure."""

import time
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.record_check import recorded, take_record
from benchmarks.rounds import EVENTS_A_SECOND, Result, turns
from benchmarks.workbench import BenchmarkError, Command, Workbench

TARGET_RATE, SECONDS = 150_000, 20
_KINDS = ("create", "rename", "delete")
# With a margin, so that the rate over the whole command can meet the target too.
_PACE = TARGET_RATE * 104 // 100
_OWN, _WHOLE, _UNGUARDED = "the program's own rate", "over the whole command", "unguarded"


def _burst(bench: Workbench, command: Command) -> tuple[int, dict[str, float]]:
    """The number of files, and the rates."""
    start = time.perf_counter()
    files, own_seconds = bench.call(command).split()
    seconds = time.perf_counter() - start
    bench.wait_for_supervisors()
    events = int(files) * len(_KINDS)
    return int(files), {_OWN: events / float(own_seconds), _WHOLE: events / seconds}


def _rates(bench: Workbench, burst: Command, rounds: int, *, with_unguarded: bool) -> dict[str, list[float]]:
    samples = defaultdict(list)
    for _, is_guarded in turns([True, False] if with_unguarded else [True], rounds):
        files, rates = _burst(bench, recorded(bench, burst) if is_guarded else burst)
        if is_guarded:
            take_record(bench, dict.fromkeys(_KINDS, files), changed=0)
        for name, rate in (rates if is_guarded else {_UNGUARDED: rates[_OWN]}).items():
            samples[name].append(rate)
    return samples


def measure(bench: Workbench, rounds: int, scale: float) -> Iterator[Result]:
    seconds = f"{SECONDS * scale:g}"
    burst = [str(bench.compile("burst")), seconds]
    targets = dict.fromkeys((_OWN, _WHOLE), float(TARGET_RATE))
    title = f"events: a burst of {seconds} s on tmpfs, {{}}; every record was complete"
    try:
        rates = _rates(bench, burst, rounds, with_unguarded=True)
    except BenchmarkError as error:
        faults = [f"at full speed {error}"]
    else:
        yield Result(title.format("at full speed"), EVENTS_A_SECOND, rates, targets)
        return
    # That a program can outrun the supervisor leaves open whether the target's rate is kept up.
    pace = f"held to {_PACE:,} events/s"
    try:
        rates = _rates(bench, [*burst, str(_PACE)], rounds, with_unguarded=False)
        yield Result(title.format(pace), EVENTS_A_SECOND, rates, targets)
    except BenchmarkError as error:
        faults.append(f"{pace}, {error}")
    raise BenchmarkError("\n  and ".join(faults))
