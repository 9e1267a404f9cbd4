"""`ls` over many ended sessions, cloned from one real record."""

import json
import os

from benchmarks.rounds import SECONDS, Result, interleaved
from benchmarks.workbench import BenchmarkError, Workbench

TARGET_SECONDS = 1.0


def _fill(bench: Workbench, sessions: int) -> None:
    bench.call(bench.session(["sh", "-c", "echo useful > notes.txt; ls"]))
    bench.wait_for_supervisors()
    record = bench.only_record()
    files = {path.name: path.read_bytes() for path in record.iterdir()}
    for _ in range(sessions - 1):
        clone = record.with_name(os.urandom(len(record.name) // 2).hex())
        clone.mkdir(0o700)
        for name, content in files.items():
            (clone / name).write_bytes(content.replace(record.name.encode(), clone.name.encode()))
    # Else the disk would still be busy with them during the rounds.
    os.sync()


def measure(bench: Workbench, rounds: int, sessions: int) -> Result:
    _fill(bench, sessions)
    listed = json.loads(bench.call(bench.fumehood("ls", "--json")))
    ended = {entry["session"] for entry in listed if entry["state"] == "exited"}
    if len(ended) != sessions:
        raise BenchmarkError(f"`ls` lists {len(ended):,} ended sessions of {sessions:,}")
    trials = {
        "ls": lambda: bench.time(bench.fumehood("ls")),
        "ls --json": lambda: bench.time(bench.fumehood("ls", "--json")),
    }
    title = f"ls: {sessions:,} ended sessions, in the page cache"
    return Result(title, SECONDS, interleaved(trials, rounds), dict.fromkeys(trials, TARGET_SECONDS))
