"""How long a denial takes to reach the follower's reader, while many sessions are at work."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from benchmarks.rounds import SECONDS, Result
from benchmarks.workbench import BenchmarkError, Workbench
from fumehood.api import Session
from fumehood.base.times import seconds_since_epoch

_SECONDS, _FILES_A_SECOND = 20, 10
# Each makes some files and has a denial every second.
_WORK = f"""
for i in $(seq {_SECONDS}); do
    for j in $(seq {_FILES_A_SECOND}); do echo >$FUMEHOOD_SESSION-$i-$j; done
    true >/refused-$i; sleep 1
done 2>/dev/null
"""


def _delays(follower: subprocess.Popen[str], denials: int) -> tuple[list[float], int]:
    delays, count = list[float](), 0
    for count, line in enumerate(follower.stdout or (), 1):  # noqa: B007 - the count is returned
        if '"kind":"deny"' in line:
            event = json.loads(line)
            delays.append(time.time() - seconds_since_epoch(event.get("unmapped", event)["time"]))
            if len(delays) == denials:
                break
    return delays, count


def _work(session: Session) -> None:
    if len(session.exec(_WORK, shell=True).denied) != _SECONDS:
        raise BenchmarkError("a session did not record every denial")


def measure(bench: Workbench, sessions: int) -> Result:
    with ExitStack() as stack:
        threads, readers = stack.enter_context(ThreadPoolExecutor(sessions + 2)), {}
        # A ring is pinned memory.
        variables = {**os.environ, "FUMEHOOD_RING_KIB": "512"}
        start = partial(
            Session,
            roots=".",
            env=variables,
            backend=bench.backend,
            state_dir=bench.state,
        )
        live = [
            stack.enter_context(start(cwd=bench.folder_named(f"root-{each}"))) for each in range(sessions)
        ]
        for form in ("native", "ocsf"):
            flags = ("--follow", "--format", form, "--cursor", bench.folder / form)
            follower = stack.enter_context(bench.start(bench.fumehood("events", *flags)))
            stack.callback(follower.terminate)
            readers[form] = threads.submit(_delays, follower, sessions * _SECONDS)
        time.sleep(2)
        list(threads.map(_work, live))
        try:
            results = {form: reader.result(timeout=30) for form, reader in readers.items()}
        except TimeoutError:
            raise BenchmarkError("the follower did not deliver every denial") from None
    notes = [
        f"the slowest in {form}: {max(delays):.3f} s, among {count:,} events"
        for form, (delays, count) in results.items()
    ]
    samples = {form: delays for form, (delays, _) in results.items()}
    title = f"follower: from a denial until it is read, with {sessions:,} live sessions"
    return Result(title, SECONDS, samples, dict.fromkeys(samples, 2.0), notes)
