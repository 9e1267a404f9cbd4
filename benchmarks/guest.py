"""Runs the `bcc` benchmark on `bpf-lsm`, in a guest whose kernel allows it."""

import subprocess
import sys
from pathlib import Path

from benchmarks.workbench import BenchmarkError

_GUEST = "6.1"  # the one with headers, which BCC needs
_SECONDS_AT_FULL_SCALE = 3600


def measure(rounds: int, scale: float) -> str:
    timeout = f"--timeout={_SECONDS_AT_FULL_SCALE * max(scale, 1)}"
    boot = [sys.executable, "-m", "tests.guests", "run", _GUEST, timeout, "--"]
    inside = [
        sys.executable,
        "-m",
        "benchmarks",
        "bcc",
        "--backend=bpf-lsm",
        f"--rounds={rounds}",
        f"--scale={scale}",
    ]
    print(
        "\nguest: emulation distorts time, so compare the ratios, and run times only with each other",
        flush=True,
    )
    if status := subprocess.run([*boot, *inside], cwd=Path(__file__).resolve().parents[1]).returncode:
        raise BenchmarkError(f"the run in the guest exited with {status}")
    return "guest: ended"
