"""What a session adds to a command that does nothing. The warm-up leaves the programs loaded."""

import sys

from benchmarks.rounds import SECONDS, Result, interleaved
from benchmarks.workbench import Workbench

TARGET_SECONDS = 0.15


def measure(bench: Workbench, rounds: int) -> Result:
    trials = {
        "run -- true": lambda: bench.time(bench.session(["true"])),
        "run --quiet -- true": lambda: bench.time(bench.session(["true"], "--quiet")),
        "Python alone": lambda: bench.time([sys.executable, "-c", ""]),
    }
    title = "startup: the whole command, with the programs loaded"
    return Result(title, SECONDS, interleaved(trials, rounds), {"run -- true": TARGET_SECONDS})
