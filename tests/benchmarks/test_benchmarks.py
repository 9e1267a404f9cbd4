"""The benchmarks still run, and their checks still notice a fault. No time is judged here."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.arena import admit, arena
from benchmarks.ratios import ratio_text
from benchmarks.record_check import recorded, take_record
from benchmarks.tools import Tool
from benchmarks.workbench import BenchmarkError, workbench

REPO = Path(__file__).resolve().parents[2]
pytestmark = pytest.mark.native


@pytest.fixture
def bench():
    with workbench("auto") as plain, arena(plain, "tmpfs") as bench:
        yield bench


def test_a_ratio_pairs_each_time_with_its_own_round():
    # The medians, 6 and 4, would give 1.5.
    assert ratio_text([2, 8, 6], [1, 4, 6], target=1.5) == " 2.00x (1.00 to 2.00, n=3)  target 1.50x: MISSED"


@pytest.mark.privileged
def test_small_jobs_give_figures_and_a_missing_rival_gives_a_line(tmp_path):
    options = ["--scale=0.005", "--rounds=1", "--workspace=tmpfs", "--tools=none,fumehood,codex"]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", "jobs", "denials", *options],
        cwd=REPO,
        env=os.environ | {"FUMEHOOD_DEV_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("n=1)  target") == done.stdout.count("codex is not installed") == 4
    assert "counted exactly 5,000" in done.stdout


@pytest.mark.privileged
def test_a_record_short_of_an_event_gives_no_figure(bench):
    bench.time(recorded(bench, ["touch", "first"]))
    take_record(bench, {"create": 1}, changed=1)
    bench.time(recorded(bench, ["touch", "second"]))
    with pytest.raises(BenchmarkError, match="1 create events, not 2; 1 changes on the receipt, not 2"):
        take_record(bench, {"create": 2}, changed=2)


@pytest.mark.privileged
def test_a_sandbox_that_confines_nothing_is_left_out(bench):
    tracer, sandbox = Tool("tracer", is_rival=True), Tool("sandbox", confines=True, is_rival=True)
    admitted, (line,) = admit(bench, [tracer, sandbox])
    assert admitted == [tracer]
    assert "sandbox allowed a write outside the workspace" in line
