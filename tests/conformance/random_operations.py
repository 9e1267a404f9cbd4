"""Runs inside a session: random file operations, failing ones too, in one folder for each seed.

usage: random_operations.py TOP STEPS [locking]
"""

import ctypes
import mmap
import os
import random
import sys
from contextlib import suppress

NAMES = ["a", "b", "c", "d d", "é\n", "\udcff"]


MODES = (0o755, 0o700)
LOCKING_MODES = (0o755, 0o700, 0o750, 0o2755, 0o644, 0o600, 0o555, 0o444, 0o300, 0)


def main(top, steps, *locking):
    for seed in sorted(map(int, os.listdir(top))):
        os.chdir(f"{top}/{seed}")
        churn(random.Random(seed), int(steps), LOCKING_MODES if locking else MODES)


def churn(rng, steps, modes):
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

    def store_unseen():
        status = os.stat(name := path())
        with open(name, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
            mapping[:4] = rng.randbytes(4)
        os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns))

    def link_unnamed():
        held.append(os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o644))
        os.link(f"/proc/self/fd/{held[-1]}", path(), src_dir_fd=held[-1], follow_symlinks=True)

    operations = [
        lambda: write(path(), os.O_CREAT | os.O_TRUNC),
        lambda: write(path(), os.O_APPEND),
        lambda: os.close(os.open(path(), os.O_RDWR)),
        lambda: held.append(os.open(path(), os.O_WRONLY | os.O_APPEND)),
        lambda: held and os.write(rng.choice(held), rng.randbytes(8)),
        lambda: held and os.fchmod(rng.choice(held), rng.choice(modes)),
        link_unnamed,
        store_unseen,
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
        lambda: os.chmod(path(), rng.choice(modes)),
    ]
    for _ in range(steps):
        with suppress(OSError, ValueError):
            rng.choice(operations)()
    for descriptor in held:
        os.close(descriptor)


main(*sys.argv[1:])
