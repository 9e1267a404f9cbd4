"""How many events a second reach the effect log. A round that lost any gives no figure."""

import json
import shutil
from collections import Counter
from pathlib import Path

from benchmarks.rounds import EVENTS_A_SECOND, Result, interleaved
from benchmarks.workbench import BenchmarkError, Workbench

TARGET_RATE = 150_000
_KINDS = ("create", "rename", "delete")


def _check_complete(log: Path, files: int) -> None:
    """By counting, as well as by the log's own word."""
    counts: Counter[str] = Counter()
    lost = None
    with log.open("rb") as lines:
        for event in map(json.loads, lines):
            counts[event["kind"]] += 1
            if event["kind"] == "end":
                lost = event["lost_events"]
    if lost != 0 or any(counts[kind] != files for kind in _KINDS):
        found = ", ".join(f"{counts[kind]:,} {kind}" for kind in _KINDS)
        raise BenchmarkError(
            f"the record is not complete: of {files:,} events of each kind it has {found}, "
            f"and gives lost_events as {lost}"
        )


def measure(bench: Workbench, rounds: int, files: int) -> Result:
    burst = [str(bench.compile("burst")), str(files)]
    events = files * len(_KINDS)

    def in_session(*flags: str) -> float:
        seconds = bench.time(bench.session(burst, *flags))
        record = bench.only_record()
        _check_complete(record / "effects.jsonl", files)
        shutil.rmtree(record)
        return events / seconds

    trials = {
        "run -- burst": in_session,
        "run --quiet -- burst": lambda: in_session("--quiet"),
        "burst, unguarded": lambda: events / bench.time(burst),
    }
    title = f"events: {events:,} on tmpfs, over the whole command; every record was complete"
    targets = {"run -- burst": float(TARGET_RATE), "run --quiet -- burst": TARGET_RATE}
    return Result(title, EVENTS_A_SECOND, interleaved(trials, rounds), targets)
