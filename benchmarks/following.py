"""Whether it costs more to be a member by way of a followed cgroup, however deep beneath it."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.rounds import MICROSECONDS, Result, interleaved, scaled
from benchmarks.workbench import Workbench
from fumehood.enforce.host import cgroup_mount
from fumehood.linux.mount_table import MountTable

_OPENS, _DEPTH = 50_000, 32


@contextmanager
def _cgroups() -> Iterator[tuple[Path, Path]]:
    """The top and the bottom of a chain."""
    top = Path(cgroup_mount(MountTable.read()).point, f"fhbench-{os.getpid()}")
    with ExitStack() as made:
        for depth in range(_DEPTH + 1):
            (folder := top.joinpath(*"d" * depth)).mkdir()
            made.callback(folder.rmdir)
        yield top, folder


def measure(bench: Workbench, rounds: int, scale: float) -> Result:
    # That is no event, so the probes' own work is all that it costs.
    opens: list[str | Path] = [bench.compile("opens"), str(scaled(_OPENS, scale)), os.devnull]

    def attached(top: Path, cgroup: Path) -> float:
        flags = ("--backend", bench.backend, "--cgroup", top, "--root", bench.workspace)
        session = bench.call(bench.fumehood("attach", *flags)).strip()
        try:
            return float(bench.call(["sh", "-c", 'echo 0 >"$0/cgroup.procs" && exec "$@"', cgroup, *opens]))
        finally:
            bench.call(bench.fumehood("stop", session))

    with _cgroups() as (top, bottom):
        trials: dict[str, Callable[[], float]] = {
            "no session": lambda: float(bench.call(opens)),
            "a session's own": lambda: float(bench.call(bench.session(opens))),
            "attached": partial(attached, top, top),
            f"{_DEPTH} cgroups beneath": partial(attached, top, bottom),
        }
        title = "following: an open of /dev/null for writing and its close, by where the process is"
        return Result(title, MICROSECONDS, interleaved(trials, rounds), {})
