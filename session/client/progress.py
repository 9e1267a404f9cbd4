"""Shows how far a snapshot has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fumehood.base.text import counted
from fumehood.base.units import spell_size

# Less is over before anyone could read it.
_FEW_FILES, _FEW_BYTES = 200, 16 << 20
_FILE_COST = 32 << 10


@contextmanager
def snapshot_progress(sizes: list[int], *, quiet: bool) -> Iterator[Callable[[int], object]]:
    if quiet or (len(sizes) < _FEW_FILES and sum(sizes) < _FEW_BYTES):
        yield bool
    elif not sys.stderr.isatty():
        size = spell_size(sum(sizes))
        print(
            f"fumehood: taking a snapshot of {counted(len(sizes), 'file')}, {size}",
            file=sys.stderr,
            flush=True,
        )
        yield bool
    else:
        from tqdm import tqdm

        # Its monitor is a thread, and this process forks next.
        tqdm.monitor_interval = 0
        # A file costs about as much as a block of data, so the bar moves evenly through small and large.
        form = "fumehood: snapshot {percentage:3.0f}%|{bar}| {desc} [{remaining} left]"
        whole, files, copied = sum(sizes), 0, 0
        with tqdm(total=whole + _FILE_COST * len(sizes), bar_format=form, leave=False) as bar:
            of_files, of_size = f"{len(sizes):,} files", spell_size(whole)

            def advance(done: int) -> None:
                nonlocal files, copied
                files, copied = files + 1, copied + done
                bar.set_description_str(
                    f"{files:,}/{of_files}, {spell_size(copied)}/{of_size}", refresh=False
                )
                bar.update(done + _FILE_COST)

            bar.set_description_str(f"0/{of_files}, 0 B/{of_size}")
            yield advance
