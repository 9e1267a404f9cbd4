"""Runs inside a session: random file operations, failing ones too, in one folder for each seed."""

import ctypes
import mmap
import os
import random
import sys
from contextlib import suppress

NAMES = ["a", "b", "c", "d d", "é\n", "\udcff"]


def main(top, seeds, steps):
    for seed in range(seeds):
        os.chdir(f"{top}/{seed}")
        churn(random.Random(seed), steps)


def churn(rng, steps):
    held = []

    def path():
        return "/".join(rng.choices(NAMES, k=rng.choice((1, 1, 2, 2, 3))))

    def write(name, flags):
        descriptor = os.open(name, os.O_WRONLY | flags, 0o644)
        os.write(descriptor, rng.randbytes(8))
        os.close(descriptor)

    def save():
        name = path()
        write(f"{name}.tmp", os.O_CREAT)
        os.rename(f"{name}.tmp", name)

    def store():
        with open(path(), "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
            mapping[:4] = rng.randbytes(4)

    def write_held():
        # A file whose name has gone may live on under another, which no event would name.
        if held and not os.readlink(f"/proc/self/fd/{held[-1]}").endswith("(deleted)"):
            os.write(held[-1], rng.randbytes(8))

    operations = [
        lambda: write(path(), os.O_CREAT | os.O_TRUNC),
        lambda: write(path(), os.O_APPEND),
        lambda: os.close(os.open(path(), os.O_RDWR)),
        lambda: held.append(os.open(path(), os.O_WRONLY | os.O_APPEND)),
        write_held,
        save,
        store,
        lambda: os.mkdir(path()),
        lambda: os.rmdir(path()),
        lambda: os.unlink(path()),
        lambda: os.rename(path(), path()),
        lambda: os.rename(path(), path()),
        lambda: ctypes.CDLL(None).renameat2(-100, os.fsencode(path()), -100, os.fsencode(path()), 2),
        lambda: os.symlink(rng.choice(NAMES), path()),
        lambda: os.link(path(), path(), follow_symlinks=False),
        lambda: os.chmod(path(), rng.choice((0o755, 0o700))),
    ]
    for _ in range(steps):
        with suppress(OSError, ValueError):
            rng.choice(operations)()
    for descriptor in held:
        os.close(descriptor)


main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
