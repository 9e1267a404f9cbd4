"""Compiles the probes. Runs at build time, so it imports nothing of the package."""

import hashlib
import runpy
import subprocess
import sys
from pathlib import Path

SOURCES = Path(__file__).resolve().parent / "bpf"
FLAGS = (
    *("-target", "bpfel-freestanding", "-mcpu=v3", "-O2", "-g", "-Wall", "-Werror"),
    *("-fno-unwind-tables", "-fno-asynchronous-unwind-tables"),
    # Keeps the checkout's path out of the object, whose hash names its pins.
    *(f"-ffile-prefix-map={SOURCES}=.", "-fdebug-compilation-dir=."),
)


def _call_numbers() -> list[str]:
    """As macros. A call that a processor lacks gets a number that no call has."""
    table = runpy.run_path(str(SOURCES.parents[1] / "linux/call_numbers.py"))
    return [f"-DKNOWN_CALLS={table['FIRST_UNKNOWN_CALL']}"] + [
        f"-D{processor}_{name}={'KNOWN_CALLS' if number is None else number}"
        for name, numbers in table["NUMBERS"].items()
        for processor, number in zip(("X86", "ARM64"), numbers, strict=True)
    ]


def compile_probes(target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    compiler = [sys.executable, "-m", "ziglang", "cc", *FLAGS, *_call_numbers()]
    for source in sorted(SOURCES.glob("*.bpf.c")):
        output = target.resolve() / source.with_suffix(".o").name
        subprocess.run([*compiler, "-c", source.name, "-o", str(output)], cwd=SOURCES, check=True)
        # Past the end of what ELF describes. A start reads this, and so need not hash a megabyte.
        code = output.read_bytes()
        output.write_bytes(code + hashlib.sha256(code).digest())


if __name__ == "__main__":
    compile_probes(SOURCES.parent)
