"""Whether the size of a workspace shows in the time that a session takes."""

import os
from dataclasses import replace
from pathlib import Path

from benchmarks.rounds import SECONDS, Result, interleaved
from benchmarks.workbench import Workbench

TARGET_FILES = 1_000_000
_FILES_IN_A_FOLDER = 100


def _fill(top: Path, files: int) -> None:
    """Two levels of folders, as in a tree of packages."""
    for number, first in enumerate(range(0, files, _FILES_IN_A_FOLDER)):
        package, module = divmod(number, _FILES_IN_A_FOLDER)
        folder = top / f"package-{package}" / f"module-{module}"
        folder.mkdir(parents=True)
        for name in range(first, min(first + _FILES_IN_A_FOLDER, files)):
            os.mknod(f"{folder}/{name}.js")
    # Else the disk would still be busy with them during the rounds.
    os.sync()


def measure(bench: Workbench, rounds: int, files: int) -> Result:
    # On disk: a tmpfs has too few inodes on a small machine.
    empty, full = (replace(bench, workspace=bench.folder / name) for name in ("empty", "full"))
    empty.workspace.mkdir()
    _fill(full.workspace, files)
    trials = {
        "empty": lambda: empty.time(empty.session(["true"])),
        f"{files:,} files": lambda: full.time(full.session(["true"])),
    }
    return Result(
        "workspace: `run -- true`, by the size of its root", SECONDS, interleaved(trials, rounds), {}
    )
