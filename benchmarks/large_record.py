"""`show --html`, `export` and `undo` of a session that changed many files, beside the first release's."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks.ratios import ratio_text
from benchmarks.rounds import scaled, section, turns, verdict
from benchmarks.tools import INSTALLED
from benchmarks.workbench import FUMEHOOD, BenchmarkError, Command, Workbench

FILES, _IN_A_FOLDER = 100_000, 100
_TARGET_RATIO, _TARGET_MEBIBYTES = 1 / 3, 200
_FLOOR = "rm -r"  # of those files: the least that the disk takes for an undo
_FIRST_RELEASE = INSTALLED / "releases/b8c4c06"
_RELEASES: dict[str, Command] = {
    "this version": [FUMEHOOD],
    "0.1.0": ["env", f"PYTHONPATH={_FIRST_RELEASE}", sys.executable, _FIRST_RELEASE / "bin/fumehood"],
}
_WRITE = """
import os, sys
count, in_a_folder, word = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
for number in range(count):
    folder = f"src/part-{number // in_a_folder}"
    os.makedirs(folder, exist_ok=True)
    with open(f"{folder}/file-{number}.txt", "a") as file:
        print(word, number, file=file)
"""


class _Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float


def _cost(bench: Workbench, command: Command) -> _Cost:
    bench.call(["sync", "--file-system", bench.workspace])
    with (bench.folder / "output").open("wb") as output:
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=bench.workspace, stdout=output, stderr=output) as process:
            _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise BenchmarkError(f"{command} failed: {(bench.folder / 'output').read_bytes()[-300:]!r}")
    return _Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def _size_of(tree: Path) -> int:
    return sum(path.stat().st_size for path in tree.glob("*/*/*.txt"))


def _one_round(bench: Workbench, fumehood: Command, files: int, *, are_old: bool) -> dict[str, _Cost]:
    write, state = (
        [sys.executable, "-c", _WRITE, str(files), str(_IN_A_FOLDER)],
        [f"--state-dir={bench.state}"],
    )
    bench.workspace.mkdir()
    if are_old:
        bench.call([*write, "old"])
    size = _size_of(bench.workspace)
    bench.time([*fumehood, "run", *state, "--backend", bench.backend, "--snapshot", "--", *write, "new"])
    costs = {
        "show --html": _cost(bench, [*fumehood, "show", *state, "last", "--html"]),
        "export": _cost(bench, [*fumehood, "export", *state, "last", "-o", bench.folder / "bundle.zip"]),
        "undo": _cost(bench, [*fumehood, "undo", *state, "last"]),
    }
    if _size_of(bench.workspace) != size:
        raise BenchmarkError("`undo` did not bring the tree back")
    bench.call([*write, "again"])
    costs[_FLOOR] = _cost(bench, ["rm", "-r", "src"])
    for folder in (bench.workspace, bench.state):
        shutil.rmtree(folder)
    return costs


def _lines(command: str, costs: dict[str, list[_Cost]]) -> Iterator[str]:
    for release, runs in costs.items():
        seconds, cpu_seconds, peak = map(statistics.median, zip(*runs, strict=True))
        yield f"{command:14}{release:14}{seconds:6.1f} s, {cpu_seconds:5.1f} s of CPU, {peak:5.0f} MiB"
    ours, earlier = ([run.seconds for run in costs[release]] for release in _RELEASES)
    is_small = max(run.mebibytes for run in costs["this version"]) < _TARGET_MEBIBYTES
    memory = verdict(f"{_TARGET_MEBIBYTES} MiB", is_small)
    yield f"{'':14}{ratio_text(ours, earlier, _TARGET_RATIO)}; {memory}"


def measure(bench: Workbench, rounds: int, scale: float) -> Iterator[str]:
    if not _FIRST_RELEASE.exists():
        raise BenchmarkError("the first release is not built; `make bench` builds it from the git history")
    bench, files = replace(bench, workspace=bench.folder / "tree"), scaled(FILES, scale)
    for are_old in (False, True):
        costs: dict[str, dict[str, list[_Cost]]] = defaultdict(lambda: {name: [] for name in _RELEASES})
        for _, release in turns(list(_RELEASES), rounds):
            for command, cost in _one_round(bench, _RELEASES[release], files, are_old=are_old).items():
                costs[command][release].append(cost)
        floor = statistics.median(run.seconds for runs in costs.pop(_FLOOR).values() for run in runs)
        lines = [line for command, each in costs.items() for line in _lines(command, each)]
        yield section(
            f"large: {files:,} {'modified' if are_old else 'new'} files, with a snapshot, on disk",
            [*lines, f"{_FLOOR:28}{floor:6.1f} s"],
        )
