"""`replay` of a long log: the time and the peak memory of each form."""

import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.process_use import peak_until_exit
from benchmarks.rounds import MEBIBYTES, SECONDS, Result, interleaved
from benchmarks.workbench import BenchmarkError, Command, Workbench
from fumehood.base.times import timestamp
from fumehood.observer.events import Event
from fumehood.observer.log.writer import LogWriter

TARGET_EVENTS, TARGET_SECONDS, TARGET_MEBIBYTES = 1_000_000, 15.0, 300.0
_POLICY = """\
[files]
deny_write = [":roots/**/*.lock", ":roots/build/7"]
[exec]
deny = ["curl"]
"""


def _compile_step(number: int, root: str, time: str) -> list[Event]:
    """Each step has a program and paths of its own, so that no cache holds them all."""
    target, rule = f"{root}/build/{number % 100}/part-{number}.o", f"root {root}"
    new, listing = f"{target}.new", f"{target}.d"
    argv = ["cc", "-O2", "-c", f"src/part-{number}.c", "-o", target]
    return [
        {
            "kind": "exec",
            "time": time,
            "id": number,
            "parent": None,
            "pid": number,
            "argv": argv,
            "exe": "/usr/bin/cc",
            "cwd": root,
        },
        {"kind": "create", "time": time, "by": number, "path": new, "rule": rule, "type": "file"},
        {"kind": "attr", "time": time, "by": number, "path": new, "rule": rule, "what": "mode"},
        {"kind": "rename", "time": time, "by": number, "path": target, "rule": rule, "old_path": new},
        {"kind": "open", "time": time, "by": number, "path": listing, "rule": rule},
        {"kind": "write", "time": time, "by": number, "path": listing, "rule": rule},
        {"kind": "delete", "time": time, "by": number, "path": listing, "rule": rule, "type": "file"},
        {"kind": "exit", "time": time, "id": number, "exit_code": 0},
    ]


def _write_log(bench: Workbench, events: int) -> Path:
    """Made-up events under a real session's header."""
    bench.call(bench.session(["true"]))
    bench.wait_for_supervisors()
    header = json.loads((bench.only_record() / "effects.jsonl").read_text().partition("\n")[0])
    path, start = bench.folder / "long.jsonl", time.time_ns()
    with path.open("wb") as file:
        log = LogWriter(file.fileno())
        log.append([header])
        for number in range(1, (events + 7) // 8 + 1):
            moment = timestamp(start + number * 1_000_000)
            log.append(_compile_step(number, header["roots"][0], moment))
        log.append([{"kind": "end", "time": moment, "ended_by": "exit", "exit_code": 0, "lost_events": 0}])
    return path


def _trial(command: Command, status: int, peaks: list[float]) -> Callable[[], float]:
    def seconds() -> float:
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            # Not ru_maxrss, which starts from this process's own peak.
            peaks.append(peak_until_exit(process.pid) / 2**20)
        if process.returncode != status:
            raise BenchmarkError(f"`replay` exited with {process.returncode}")
        return time.perf_counter() - start

    return seconds


def measure(bench: Workbench, rounds: int, events: int) -> list[Result]:
    log, policy = _write_log(bench, events), bench.folder / "policy.toml"
    policy.write_text(_POLICY)
    forms: dict[str, tuple[Command, int]] = {
        "replay": (bench.fumehood("replay", log), 0),
        "replay --json": (bench.fumehood("replay", log, "--json"), 0),
        "replay --policy": (bench.fumehood("replay", log, "--policy", policy), int(events > 6 * 8)),
    }
    peaks: dict[str, list[float]] = {name: [] for name in forms}
    times = interleaved({name: _trial(*form, peaks[name]) for name, form in forms.items()}, rounds)
    targeted = forms if events == TARGET_EVENTS else ()
    return [
        Result(f"replay: {events:,} events", SECONDS, times, dict.fromkeys(targeted, TARGET_SECONDS)),
        Result("replay: peak memory", MEBIBYTES, peaks, dict.fromkeys(targeted, TARGET_MEBIBYTES)),
    ]
