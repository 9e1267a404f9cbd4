"""A scrape of `metrics --listen`, with real live sessions and with ended ones cloned from a real one."""

import gzip
import os
import re
import shutil
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.rounds import SECONDS, Result, interleaved
from benchmarks.workbench import BenchmarkError, Workbench
from fumehood.observer.metrics.counter_files import MAX_PROFILES, SessionMetrics
from fumehood.state.folder import StateFolder

TARGET_SECONDS = 0.1
# More than have a label, so that there are as many series as there can be.
_PROFILES = MAX_PROFILES + 8
_AS_PROMETHEUS = {"Accept": "application/openmetrics-text;version=1.0.0", "Accept-Encoding": "gzip"}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _add_ended(bench: Workbench, sessions: int) -> None:
    bench.call(bench.session(["sh", "-c", "echo useful > notes.txt; ls"]))
    bench.wait_for_supervisors()
    record, counters = bench.only_record(), StateFolder(str(bench.state)).counters
    counts = counters.read().totals.counts["default"]
    for number in range(sessions - 1):
        clone = os.urandom(len(record.name) // 2).hex()
        shutil.copytree(record, record.with_name(clone))
        counters.merge(clone, SessionMetrics(f"p{number % _PROFILES}", "", counts, {}))
    os.sync()


@contextmanager
def live_sessions(bench: Workbench, sessions: int) -> Iterator[None]:
    try:
        for number in range(sessions):
            run = bench.session(["true"], "--keep", "--profile", f"p{number % _PROFILES}")
            # A ring is pinned memory, and a scrape never looks at one.
            bench.call(["env", "FUMEHOOD_RING_KIB=64", *run])
        yield
    finally:
        for lock in list(bench.state.glob("live/*.lock")):
            bench.call(bench.fumehood("stop", lock.stem))


@contextmanager
def _exporter(bench: Workbench, user: str) -> Iterator[str]:
    command = bench.fumehood("metrics", "--listen", ":0")
    with subprocess.Popen(command, user=user, cwd="/", stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline() if process.stderr else ""
            if "http://" not in line:
                raise BenchmarkError(f"the exporter did not start as {user}: {line}")
            yield line.split()[-1]
        finally:
            process.terminate()


def _scrape(url: str, ended: int, live: int) -> float:
    start = time.perf_counter()
    with _DIRECT.open(urllib.request.Request(url, headers=_AS_PROMETHEUS)) as response:
        text = gzip.decompress(response.read()).decode()
    seconds = time.perf_counter() - start
    for name, expected in (("sessions_ended_total", ended), ("sessions", live)):
        found = sum(map(float, re.findall(rf"^fumehood_{name}{{.*}} (\S+)$", text, re.MULTILINE)))
        if found != expected:
            raise BenchmarkError(f"fumehood_{name} sums to {found:,.0f}, and not to {expected:,}")
    return seconds


def measure(bench: Workbench, rounds: int, ended: int, live: int) -> Result:
    bench.folder.chmod(0o755)
    _add_ended(bench, ended)
    with (
        live_sessions(bench, live),
        _exporter(bench, "nobody") as plain,
        _exporter(bench, "root") as privileged,
    ):
        trials = {
            "exporter without root": lambda: _scrape(plain, ended, live),
            "exporter as root": lambda: _scrape(privileged, ended, live),
        }
        samples = interleaved(trials, rounds)
    title = f"scrape: {ended:,} ended and {live:,} live sessions in {_PROFILES} profiles"
    return Result(title, SECONDS, samples, dict.fromkeys(trials, TARGET_SECONDS))
