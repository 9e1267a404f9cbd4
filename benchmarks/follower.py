"""How long a denial takes to reach the follower's reader, while many sessions are at work."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.rounds import SECONDS, Result
from benchmarks.scrape import live_sessions
from benchmarks.workbench import BenchmarkError, Workbench
from fumehood.base.times import seconds_since_epoch

_SECONDS, _FILES_A_SECOND = 20, 10
# Each waits for the others, then makes some files and has a denial every second.
_WORK = f"""
until [ -e go ]; do sleep 2; done
for i in $(seq {_SECONDS}); do
    for j in $(seq {_FILES_A_SECOND}); do echo >$$-$i-$j; done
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


def measure(bench: Workbench, sessions: int) -> Result:
    with live_sessions(bench, sessions), ThreadPoolExecutor() as threads:
        followers = {
            form: bench.start(
                bench.fumehood("events", "--follow", "--format", form, "--cursor", bench.folder / form)
            )
            for form in ("native", "ocsf")
        }
        try:
            readers = {
                form: threads.submit(_delays, each, sessions * _SECONDS) for form, each in followers.items()
            }
            locks = list(bench.state.glob("live/*.lock"))
            workers = [
                bench.start(bench.fumehood("exec", lock.stem, "--", "sh", "-c", _WORK)) for lock in locks
            ]
            time.sleep(0.4 * sessions)
            (bench.workspace / "go").touch()
            for worker in workers:
                worker.communicate()
            results = {form: reader.result(timeout=60) for form, reader in readers.items()}
        except TimeoutError:
            raise BenchmarkError("the follower did not deliver every denial") from None
        finally:
            for follower in followers.values():
                follower.terminate()
                follower.wait()
    notes = [
        f"the slowest in {form}: {max(delays):.3f} s, among {count:,} events"
        for form, (delays, count) in results.items()
    ]
    samples = {form: delays for form, (delays, _) in results.items()}
    title = f"follower: from a denial until it is read, with {sessions:,} live sessions"
    return Result(title, SECONDS, samples, dict.fromkeys(samples, 2.0), notes)
