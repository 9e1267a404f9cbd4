"""Compiles the probes. Runs at build time, so it imports nothing of the package."""

import hashlib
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


def compile_probes(target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for source in sorted(SOURCES.glob("*.bpf.c")):
        output = target.resolve() / source.with_suffix(".o").name
        command = [sys.executable, "-m", "ziglang", "cc", *FLAGS, "-c", source.name, "-o", str(output)]
        subprocess.run(command, cwd=SOURCES, check=True)
        # Past the end of what ELF describes. A start reads this, and so need not hash a megabyte.
        code = output.read_bytes()
        output.write_bytes(code + hashlib.sha256(code).digest())


if __name__ == "__main__":
    compile_probes(SOURCES.parent)
