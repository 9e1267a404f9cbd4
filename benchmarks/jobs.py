"""Everyday work, each kind with what it must print and what its record must hold."""

import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.c_project import write_project
from benchmarks.rounds import scaled
from benchmarks.source_tree import NEEDLE, write_tree
from benchmarks.workbench import Workbench, shared


@dataclass(frozen=True)
class Job:
    title: str
    folder: Path
    script: str  # for `sh -e`, in that folder, where `out` is an empty folder
    output: str
    events: dict[str, int]  # by kind
    changed: int
    target: float  # Fumehood's time over the unguarded

    def clear(self) -> None:
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        (self.folder / "out").mkdir(parents=True)
        shared(self.folder / "out")


def _folder(bench: Workbench, name: str, scale: float) -> Path:
    return bench.workspace / f"{name}-{scale:g}"


def _repeat(times: int, commands: str) -> str:
    return f'n=0; while [ "$n" -lt {times} ]; do {commands}; n=$((n + 1)); done; echo "$n"'


def _passes(files: int, times: int, scale: float) -> tuple[int, int]:
    """More work is more passes. Less is a smaller tree too, which is quicker to make."""
    passes = scaled(times, max(scale, math.sqrt(scale)))
    return scaled(files * times, scale / passes), passes


def build(bench: Workbench, scale: float) -> Job:
    folder, files = _folder(bench, "build", scale), scaled(180, scale)
    write_project(folder, files)
    # The compiler's temporary files go where every tool allows them, and where Fumehood records them.
    script = 'TMPDIR=$PWD/out make -s -j2; set -- out/*; echo "$#"'
    # sh, make and ld; and for each file gcc, cc1 and as, with a temporary file between the last two.
    events = {"exec": 3 + 3 * files, "create": 1 + 2 * files, "delete": files}
    return Job(
        f"build: {files:,} C files, make -j2", folder, script, f"{files + 1}\n", events, files + 1, 1.03
    )


def processes(bench: Workbench, scale: float) -> Job:
    folder, count = _folder(bench, "processes", scale), scaled(3000, scale)
    events = {"exec": 1 + count, "exit": 1 + count, "create": 0, "delete": 0}
    return Job(
        f"processes: {count:,} of /bin/true",
        folder,
        _repeat(count, "/bin/true"),
        f"{count}\n",
        events,
        0,
        1.08,
    )


def unpack(bench: Workbench, scale: float) -> Job:
    folder, (files, times) = _folder(bench, "unpack", scale), _passes(2000, 30, scale)
    folders, last = write_tree(folder / "tree", files)
    bench.call(["tar", "-C", folder, "--sort=name", "--remove-files", "-cf", folder / "tree.tar", "tree"])
    # As root, tar would also set each file's owner and mode. These flags are an ordinary user's defaults.
    extract = "tar -C out --no-same-owner --no-same-permissions -xf tree.tar"
    script = _repeat(times, f"{extract}; test -s out/{last.relative_to(folder)}; rm -r out/tree")
    names = (files + folders) * times
    events = {"exec": 1 + 2 * times, "create": names, "delete": names}
    title = f"unpack: tar -x and rm -r of {files:,} files, {times:,} times"
    return Job(title, folder, script, f"{times}\n", events, 0, 1.15)


def grep(bench: Workbench, scale: float) -> Job:
    folder, (files, times) = _folder(bench, "grep", scale), _passes(20_000, 15, scale)
    _, last = write_tree(folder / "tree", files)
    output = f"{last.relative_to(folder)}\n" * times + f"{times}\n"
    events = {"exec": 1 + times, "create": 0, "delete": 0}
    title = f"grep: grep -r over {files:,} files in the page cache, {times:,} times"
    return Job(title, folder, _repeat(times, f"grep -rl {NEEDLE} tree"), output, events, 0, 1.12)


JOBS: dict[str, Callable[[Workbench, float], Job]] = {
    job.__name__: job for job in (build, processes, unpack, grep)
}
