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
_FIRST_RELEASE = INSTALLED / "releases/b8c4c06"
_OURS, _FLOOR = "this version", "floor"
_RELEASES: dict[str, Command] = {
    _OURS: [FUMEHOOD],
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
# The floors: what each command cannot do without, with no check made.
_PARSE = """
import json, sys
decode = json.JSONDecoder().raw_decode
for line in open(sys.argv[1]):
    decode(line)
"""
_PACK = f"""{_PARSE}
import glob, zipfile
with zipfile.ZipFile(sys.argv[2], "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
    archive.write(sys.argv[1])
    for path in glob.glob(sys.argv[3])[: int(sys.argv[4])]:
        with open(path, "rb", buffering=0) as file:
            archive.writestr(path, file.read(), zipfile.ZIP_STORED)
"""
_REPLACE = """
import glob, os
for path in sorted(glob.glob("src/*/*")):
    with open(f"{path}.new", "wb", buffering=0) as file:
        file.write(b"old")
    os.rename(f"{path}.new", path)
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


def _floors(bench: Workbench, files: int, *, are_old: bool) -> dict[str, Command]:
    log, objects = bench.only_record() / "effects.jsonl", bench.state / "*/*/objects/*/*"
    return {
        "show --html": [sys.executable, "-c", _PARSE, log],
        "export": [sys.executable, "-c", _PACK, log, bench.folder / "floor.zip", objects, str(files)],
        "undo": [sys.executable, "-c", _REPLACE] if are_old else ["rm", "-r", "src"],
    }


def _one_round(bench: Workbench, release: str, files: int, *, are_old: bool) -> dict[tuple[str, str], _Cost]:
    """By command, and by release or floor."""
    fumehood = _RELEASES[release]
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
    found = {(command, release): cost for command, cost in costs.items()}
    if release == _OURS:
        bench.call([*write, "again"])
        floors = _floors(bench, files, are_old=are_old)
        found |= {(command, _FLOOR): _cost(bench, floor) for command, floor in floors.items()}
    for folder in (bench.workspace, bench.state):
        shutil.rmtree(folder)
    return found


def _lines(command: str, costs: dict[str, list[_Cost]]) -> Iterator[str]:
    for release, runs in costs.items():
        seconds, cpu_seconds, peak = map(statistics.median, zip(*runs, strict=True))
        yield f"{command:14}{release:14}{seconds:6.1f} s, {cpu_seconds:5.1f} s of CPU, {peak:5.0f} MiB"
    ours, earlier = ([run.seconds for run in costs[release]] for release in _RELEASES)
    is_small = max(run.mebibytes for run in costs[_OURS]) < _TARGET_MEBIBYTES
    memory = verdict(f"{_TARGET_MEBIBYTES} MiB", is_small)
    yield f"{'':14}{ratio_text(ours, earlier, _TARGET_RATIO)}; {memory}"


def measure(bench: Workbench, rounds: int, scale: float) -> Iterator[str]:
    if not _FIRST_RELEASE.exists():
        raise BenchmarkError("the first release is not built; `make bench` builds it from the git history")
    bench, files = replace(bench, workspace=bench.folder / "tree"), scaled(FILES, scale)
    for are_old in (False, True):
        costs: dict[str, dict[str, list[_Cost]]] = defaultdict(lambda: defaultdict(list))
        for _, release in turns(list(_RELEASES), rounds):
            for (command, whose), cost in _one_round(bench, release, files, are_old=are_old).items():
                costs[command][whose].append(cost)
        yield section(
            f"large: {files:,} {'modified' if are_old else 'new'} files, with a snapshot, on disk",
            [line for command, each in costs.items() for line in _lines(command, each)],
        )
