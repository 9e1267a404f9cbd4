"""What a command costs in a session that Python holds open."""

import subprocess
import time
from collections.abc import Callable
from functools import partial

from benchmarks.rounds import Result, Unit, interleaved
from benchmarks.workbench import Workbench
from fumehood.api import Session

_MILLISECONDS = Unit("ms", 2, more_is_better=False)


def _timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def measure(bench: Workbench, rounds: int) -> Result:
    with Session(roots=bench.workspace, backend=bench.backend, state_dir=bench.state) as session:
        trials = {
            "subprocess.run": partial(_timed, partial(subprocess.run, ["true"], check=True)),
            "Session.exec": partial(_timed, partial(session.exec, ["true"], check=True)),
        }
        samples = interleaved(trials, rounds)
    samples["the difference"] = [ours - theirs for theirs, ours in zip(*samples.values(), strict=True)]
    return Result("api: running `true`", _MILLISECONDS, samples, {"the difference": 10.0})
