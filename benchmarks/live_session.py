"""A session whose shell waits for commands, so that it can be looked at while it lives."""

import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from benchmarks.process_use import ticks
from benchmarks.record_check import recorded, take_record
from benchmarks.tools import Tool
from benchmarks.workbench import BenchmarkError, Workbench
from fumehood.probes.pins import Pins
from fumehood.state.folder import StateFolder

_SECONDS_TO_CATCH_UP = 120
_TAIL = 16 << 10


class LiveSession:
    def __init__(self, bench: Workbench, client: subprocess.Popen[str]) -> None:
        assert client.stdin and client.stdout
        self._commands, self._answers = client.stdin, client.stdout
        self._ask("true")
        record = bench.only_record()
        manifest = StateFolder(str(bench.state)).manifest(record.name)
        if not (manifest and manifest.pins and manifest.cgroup):
            raise BenchmarkError("a live session has no manifest")
        self._client, self._log = client.pid, record / "effects.jsonl"
        self.supervisor, self.pins, self.cgroup = (
            manifest.supervisor_pid,
            Pins(manifest.pins),
            manifest.cgroup,
        )

    def _ask(self, command: str) -> None:
        print(f"{command}; echo", file=self._commands, flush=True)
        if not self._answers.readline():
            raise BenchmarkError(f"the session ended at `{command}`")

    def _tail(self) -> bytes:
        with self._log.open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL))
            return log.read()

    def run(self, command: str) -> None:
        """Returns once the log has all that the command did. That takes one more exec."""
        mark = f"mark-{time.monotonic_ns()}"
        self._ask(f"{command}; /bin/true {mark}")
        deadline = time.monotonic() + _SECONDS_TO_CATCH_UP
        while mark.encode() not in self._tail():
            if time.monotonic() > deadline:
                raise BenchmarkError(f"the log had not caught up after {_SECONDS_TO_CATCH_UP} s")
            time.sleep(0.01)

    def wait_until_quiet(self) -> None:
        """The client and the supervisor go on importing after the command has started."""
        deadline, former = time.monotonic() + _SECONDS_TO_CATCH_UP, None
        while (used := ticks(self._client) + ticks(self.supervisor)) != former:
            if time.monotonic() > deadline:
                raise BenchmarkError(f"an idle session was still busy after {_SECONDS_TO_CATCH_UP} s")
            former = used
            time.sleep(0.25)

    def end(self) -> None:
        self._commands.close()


@contextmanager
def live_session(bench: Workbench, events: Mapping[str, int], changed: int) -> Iterator[LiveSession]:
    """On leaving, the session ends, and its record must have these counts."""
    with bench.start(recorded(bench, ["sh", "-e"], "--quiet")) as client:
        yield LiveSession(bench, client)
    bench.wait_for_supervisors()
    take_record(bench, events, changed)


@contextmanager
def idle_session(bench: Workbench) -> Iterator[LiveSession]:
    """It has a root of its own, and must record nothing of what goes on beside it."""
    with live_session(
        replace(bench, workspace=bench.folder_named("idle")), {"exec": 1, "create": 0}, 0
    ) as session:
        session.wait_until_quiet()
        yield session


BESIDE_A_SESSION = Tool("beside an idle session", around=idle_session)
