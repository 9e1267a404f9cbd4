"""Two costs that must follow the work alone: many names of one file, and many sessions in one workspace."""

import os
import sys

from benchmarks.process_use import machine_cpu_seconds
from benchmarks.rounds import MEBIBYTES, SECONDS, Result, interleaved, scaled
from benchmarks.workbench import Workbench

_LINKING = """
import os, sys
names = [f"link-{number}" for number in range(int(sys.argv[1]))]
for name in names:
    os.link("file", name)
    os.chmod(name, 0o600)
for name in reversed(names):
    os.unlink(name)
"""
_FACTOR = 10


def hard_links(bench: Workbench, rounds: int, scale: float) -> Result:
    def trial(links: int) -> float:
        (bench.workspace / "file").touch()
        before = machine_cpu_seconds()
        bench.time(bench.session([sys.executable, "-I", "-S", "-c", _LINKING, str(links)]))
        return machine_cpu_seconds() - before

    few, many = scaled(5_000, scale), scaled(5_000, scale) * _FACTOR
    samples = interleaved(
        {f"{few:,} links": lambda: trial(few), f"{many:,} links": lambda: trial(many)}, rounds
    )
    target = _FACTOR * min(samples[f"{few:,} links"])
    title = "links: CPU time to link one file many times, change it under each name and unlink it"
    return Result(title, SECONDS, samples, {f"{many:,} links": target})


def _mebibytes_stored(bench: Workbench) -> float:
    files = (
        os.path.join(folder, name)
        for folder, _, names in os.walk(bench.state / "snapshots")
        for name in names
    )
    return sum(map(os.path.getsize, files)) / 2**20


def snapshot_store(bench: Workbench, scale: float) -> Result:
    tree, files, sessions = bench.folder_named("tree"), scaled(20_000, scale), scaled(100, scale)
    for number in range(files):
        (tree / f"file-{number}").write_text(f"line {number}\n")
    sizes = []
    for number in range(sessions):
        command = ("sh", "-c", f"echo {number} >> {tree}/file-0")
        bench.time(
            bench.fumehood("run", "--backend", bench.backend, "--root", tree, "--snapshot", "--", *command)
        )
        sizes += [_mebibytes_stored(bench)] * (number in (0, sessions - 1))
    last = f"after {sessions} sessions"
    title = f"store: its size as sessions each change one of {files:,} files"
    return Result(
        title, MEBIBYTES, {"after one session": sizes[:1], last: sizes[-1:]}, {last: 1.1 * sizes[0]}
    )
