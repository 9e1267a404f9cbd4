"""One denial, hit over and over, must be counted exactly, fill no disk and crowd out no other event."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from benchmarks.record_check import recorded, take_record
from benchmarks.rounds import SECONDS, Result, Unit, scaled
from benchmarks.workbench import BenchmarkError, Workbench

_DENIALS = 1_000_000
_KIBIBYTES = Unit("KiB", 1, more_is_better=False)


def measure(bench: Workbench, rounds: int, scale: float) -> Iterator[Result]:
    count, program, target = scaled(_DENIALS, scale), bench.compile("denied"), bench.folder / "read-only"
    target.touch()
    seconds, made = [], []
    sizes: dict[str, list[float]] = defaultdict(list)
    for number in range(rounds):
        inner = replace(bench, workspace=bench.workspace / str(number))
        inner.workspace.mkdir()
        start = time.perf_counter()
        files = int(inner.call(recorded(inner, [program, str(count), target])))
        seconds.append(time.perf_counter() - start)
        made.append(files)
        bench.wait_for_supervisors()
        log = (bench.only_record() / "effects.jsonl").read_bytes()
        denials = (line for line in log.splitlines(keepends=True) if line.startswith(b'{"kind":"deny"'))
        sizes["the whole log"].append(len(log) / 1024)
        sizes["its lines on the denial"].append(sum(map(len, denials)) / 1024)
        receipt = take_record(inner, {"exec": 1, "create": files}, changed=files)
        if (denied := [(each["target"], each["count"]) for each in receipt["denied"]]) != [
            (str(target), count)
        ]:
            raise BenchmarkError(f"for {count:,} denials of {target}, the receipt has {denied}")
    notes = [
        f"each receipt counted exactly {count:,}",
        f"each had all the files that another process made meanwhile: {min(made):,} to {max(made):,}",
    ]
    yield Result(
        f"denials: one refused open, {count:,} times", SECONDS, {"the whole command": seconds}, {}, notes
    )
    yield Result("denials: on disk", _KIBIBYTES, sizes, {})
