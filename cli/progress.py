"""Shows how far a snapshot has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fumehood.base.sizes import spell_size
from fumehood.base.text import counted

# Less is over before anyone could read it.
_FEW_FILES, _FEW_BYTES = 200, 16 << 20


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
        with tqdm(total=len(sizes), desc="fumehood: snapshot", unit=" files", leave=False) as bar:
            yield lambda _: bar.update()
