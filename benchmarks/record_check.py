"""Holds a session's record to what its command is known to have done."""

import json
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from benchmarks.workbench import BenchmarkError, Command, Workbench
from fumehood.observer.receipt.model import Receipt

# The largest runs pass the default cap on a log.
UNCAPPED = ("--max-log", "1024G")
_CHUNK = 16 << 20


def recorded(bench: Workbench, command: Command, *flags: str) -> Command:
    """A session that leaves its receipt in a file: `show` would read the whole log again."""
    return bench.session(command, "--receipt", str(bench.folder / "receipt.json"), *UNCAPPED, *flags)


def count_events(log: Path, kinds: Iterable[str]) -> Counter[str]:
    """Without parsing: "kind" is each line's first key, and no string can hold these bare quotes."""
    starts = {kind: f'{{"kind":"{kind}"'.encode() for kind in kinds}
    counts: Counter[str] = Counter()
    with log.open("rb") as file:
        while lines := file.read(_CHUNK) + file.readline():
            counts.update({kind: lines.count(start) for kind, start in starts.items()})
    return counts


def _receipt(bench: Workbench) -> Receipt:
    left = bench.folder / "receipt.json"
    text = left.read_text() if left.exists() else bench.call(bench.fumehood("show", "last", "--json"))
    left.unlink(missing_ok=True)
    receipt: Receipt = json.loads(text)
    return receipt


def take_record(bench: Workbench, events: Mapping[str, int], changed: int) -> Receipt:
    """Checks the only record, removes it and returns its receipt. `events` are counts by kind."""
    record, receipt = bench.only_record(), _receipt(bench)
    counts = count_events(record / "effects.jsonl", events)
    shutil.rmtree(record)
    figures = [(f"{kind} events", counts[kind], expected) for kind, expected in events.items()]
    figures.append(("changes on the receipt", len(receipt["changed"]), changed))
    faults = [f"{found:,} {what}, not {expected:,}" for what, found, expected in figures if found != expected]
    if not receipt["complete"]:
        faults.append(f"the receipt says so, with lost_events {receipt['lost_events']}")
    if faults:
        raise BenchmarkError(f"the record is not complete: {'; '.join(faults)}")
    return receipt
