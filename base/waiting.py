"""Polling, for what gives no descriptor to wait on."""

import time
from collections.abc import Callable


def wait_until(
    condition: Callable[[], bool], seconds: float, while_waiting: Callable[[], object] = bool
) -> bool:
    deadline, pause = time.monotonic() + seconds, 0.0005
    while not condition():
        if time.monotonic() > deadline:
            return False
        while_waiting()
        time.sleep(pause)
        pause = min(pause * 1.5, 0.01)
    return True
