"""Runs the linters and the suite, on this host and in guests, and adds up the results.

    python -m tests.run_all RUN... [-- PYTEST-ARGUMENT...]

Runs start in the order given, one for each core, so name the longest first. Their output is shown in that
order too, and never mixed.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from tests.guests import GUESTS
from tests.guests.kernels import dev_dir

REPO = Path(__file__).resolve().parents[1]
PYTEST = (sys.executable, "-m", "pytest")
# No kernel changes what these test, and under emulation even importing them is slow.
HOST_ONLY = (
    *("tests/unit", "tests/install", "tests/docs", "tests/report", "tests/vagrant"),
    *("tests/fleet", "tests/ci", "tests/api/test_module.py"),
)
GUEST_PYTEST = (
    *("env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"),
    *PYTEST,
    *(f"--ignore={folder}" for folder in HOST_ONLY),
)
STRICT = ("env", "FUMEHOOD_TEST_STRICT=1")
REPORTING = ("--durations=10", "--tb=short", "--color=no")
CORES = len(os.sched_getaffinity(0))
# A test spends part of its time waiting, hence one more. A file stays whole, to share its fixtures.
SIDE_BY_SIDE = (f"--numprocesses={min(CORES + 1, 8)}", "--dist=loadfile")
# Beside the guests, which are busy all the time.
HOST_WORKERS = (f"--numprocesses={min(max(CORES // 2, 2), 8)}", "--dist=loadfile")
# Emulated CPUs that share a core wait for each other's locks.
GUEST_CPUS = "2" if CORES >= 6 else "1"
NO_TESTS_RAN = 5
SUMMARY = re.compile(r"^(?:=+ )?(\d+ \w+(?:, \d+ \w+)*) in [\d.]+s", re.MULTILINE)


def command_of(name, arguments):
    if name == "lint":
        return ["sh", "scripts/lint.sh", str(Path(sys.executable).parent)]
    if name == "quick":
        return [*STRICT, *PYTEST, *REPORTING, *SIDE_BY_SIDE, "--quick", *arguments]
    if name == "host":
        return [*STRICT, *PYTEST, *REPORTING, *HOST_WORKERS, *arguments]
    guest = (sys.executable, "-m", "tests.guests", "run", name, "--cpus", GUEST_CPUS, "--")
    return [*guest, *STRICT, *GUEST_PYTEST, *REPORTING, *arguments]


def tally(output, status, *, may_be_empty):
    """(passed, failed). A run that fails without naming a test, as a crashed guest does, counts as one."""
    summaries = SUMMARY.findall(output)
    counts = Counter({word: int(n) for n, word in re.findall(r"(\d+) (\w+)", "".join(summaries[-1:]))})
    failed = counts["failed"] + counts["error"] + counts["errors"]
    is_fine = status == 0 or (status == NO_TESTS_RAN and may_be_empty)
    return counts["passed"], failed if is_fine else max(failed, 1)


class Run:
    def __init__(self, name, arguments, logs):
        self.name, self.arguments, self.log = name, arguments, logs / f"{name}.log"
        self.process = self.seconds = None
        self._shown = 0

    def start(self):
        self._started = time.monotonic()
        with self.log.open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(
                command_of(self.name, self.arguments), cwd=REPO, start_new_session=True, **streams
            )

    def is_going(self):
        if self.process and self.seconds is None and self.process.poll() is not None:
            self.seconds = time.monotonic() - self._started
        return bool(self.process) and self.seconds is None

    def show_news(self):
        with self.log.open("rb") as log:
            log.seek(self._shown)
            news = log.read()
        if news and not self._shown:
            print(f"\n######## {self.name}", flush=True)
        self._shown += sys.stdout.buffer.write(news)
        sys.stdout.buffer.flush()

    def interrupt(self):
        """As Ctrl-C would, so that the tests clear up their sessions."""
        if self.is_going():
            os.killpg(self.process.pid, signal.SIGINT)

    def result(self):
        output = self.log.read_text(errors="replace")
        return tally(output, self.process.returncode, may_be_empty=bool(self.arguments))


def compile_tests():
    """A guest cannot keep what it compiles, and takes far longer over it than the host."""
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    subprocess.run([*GUEST_PYTEST, "--collect-only"], cwd=REPO, env=environment, capture_output=True)


def run_side_by_side(runs, lanes):
    waiting, unshown = list(runs), list(runs)
    try:
        while unshown:
            while sum(run.is_going() for run in runs) < lanes and waiting:
                waiting.pop(0).start()
            has_ended = not unshown[0].is_going()
            unshown[0].show_news()
            if has_ended:
                unshown.pop(0)
            time.sleep(0.2)
    finally:
        for run in runs:
            run.interrupt()
        for run in runs:
            if run.process:
                run.process.wait()


def report(runs):
    print()
    results = [run.result() for run in runs]
    for run, (passed, failed) in zip(runs, results, strict=True):
        verdict = f"FAILED ({failed}): see {run.log}" if failed else "ok"
        tests = "" if run.name == "lint" else f"{passed + failed} tests"
        print(f"{run.name:19}{run.seconds:5.0f} s {tests:>11}  {verdict}")
    passed, failed = map(sum, zip(*results, strict=True))
    is_empty = not passed + failed and any(run.name != "lint" for run in runs)
    if is_empty:
        print("No test was chosen.")
    print(f"{passed} passed, {failed} failed")
    return int(bool(failed or is_empty))


def main(words):
    names = ["lint", "quick", "host", *(name for name, guest in GUESTS.items() if guest.series)]
    parser = argparse.ArgumentParser(
        prog="python -m tests.run_all", usage="%(prog)s RUN... [-- PYTEST-ARGUMENT...]"
    )
    parser.add_argument("runs", nargs="+", choices=names, metavar="RUN", help=", ".join(names))
    cut = words.index("--") if "--" in words else len(words)
    options = parser.parse_args(words[:cut])
    if os.geteuid() != 0:
        parser.error("this needs root; `make test` gets it through sudo")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))

    # Tests make files that an ordinary user must be able to read.
    os.umask(0o022)
    logs = dev_dir() / "logs"
    logs.mkdir(parents=True, exist_ok=True)
    runs = [Run(name, words[cut + 1 :], logs) for name in dict.fromkeys(options.runs)]
    if any(run.name in GUESTS for run in runs):
        compile_tests()
    run_side_by_side(runs, lanes=CORES)
    return report(runs)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
