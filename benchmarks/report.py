"""`show --html` of a long log: the time to write the page, and how quickly Chromium answers in it."""

import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.replay import _write_log
from benchmarks.rounds import SECONDS, Result, interleaved
from benchmarks.workbench import BenchmarkError, Command, Workbench

EVENTS = 100_000
_TARGETS = {"open": 2.0, "processes": 0.3, "timeline": 0.3, "next page": 0.3, "search": 0.3}
_FLAGS = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
_PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def _seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _write(command: Command, path: Path) -> None:
    with path.open("wb") as file:
        if status := subprocess.run(command, stdout=file).returncode:
            raise BenchmarkError(f"`show --html` exited with {status}")


def _browse(path: Path, rounds: int) -> dict[str, list[float]]:
    """Each step is timed until what it should bring has been painted."""
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        raise BenchmarkError("playwright is not installed; run `make bench`") from None
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        raise BenchmarkError("chromium is not installed; run `make bench`")

    def step(action: Callable[[], object], words: str) -> float:
        def until_painted() -> None:
            action()
            while words not in (page.text_content("main") or ""):
                if time.monotonic() > deadline:
                    raise BenchmarkError(f"the page never showed '{words}'")
            page.evaluate(_PAINTED)

        deadline = time.monotonic() + 60
        return _seconds(until_painted)

    samples: dict[str, list[float]] = {name: [] for name in _TARGETS}
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_FLAGS) as browser,
    ):
        for _ in range(rounds):
            with browser.new_page(offline=True) as page:
                samples["open"].append(step(lambda: page.goto(path.as_uri()), "Exited with"))
                samples["processes"].append(step(lambda: page.keyboard.press("3"), "Processes"))
                samples["timeline"].append(step(lambda: page.keyboard.press("4"), "Timeline"))
                samples["next page"].append(step(lambda: page.keyboard.press("n"), "101\N{EN DASH}200"))
                samples["search"].append(step(lambda: page.fill("#search", "part-12499."), "matches"))
    return samples


def measure(bench: Workbench, rounds: int) -> list[Result]:
    command, path = bench.fumehood("show", _write_log(bench, EVENTS), "--html"), bench.folder / "report.html"
    writing = interleaved({"show --html": lambda: _seconds(lambda: _write(command, path))}, rounds)
    title = f"report: {EVENTS:,} events, a page of {path.stat().st_size / 1e6:.0f} MB"
    return [
        Result(title, SECONDS, writing, {"show --html": 5.0}),
        Result("report: in Chromium", SECONDS, _browse(path, rounds), _TARGETS),
    ]
