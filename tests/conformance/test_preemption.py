"""More busy processes than CPUs, so that some are preempted inside a probe."""

import pytest

from tests.lab import PYTHON

WORKERS, ROUNDS = 6, 150
WORK = f"""
import os, subprocess
for worker in range({WORKERS}):
    if not os.fork():
        for number in range({ROUNDS}):
            open(draft := f"draft-{{worker}}", "w").close()
            os.rename(draft, f"{{worker}}-{{number}}")
            os.mkdir(draft)
            os.rmdir(draft)
            if number % 30 == 0:
                subprocess.run("true")
        os._exit(0)
for worker in range({WORKERS}):
    os.wait()
"""


@pytest.mark.native
@pytest.mark.user("nobody")
def test_processes_that_take_turns_lose_no_event(lab):
    run = lab.run([*PYTHON, "-c", WORK])
    assert (run.status, run.receipt["lost_events"]) == (0, 0), run.stderr
    assert run.changes == {str(path): "created" for path in lab.root.iterdir()}
    assert (len(run.changes), len(run.receipt["ran"])) == (WORKERS * ROUNDS, 1 + WORKERS * ROUNDS // 30)
