"""Forks. Each child has one function for its whole life, and never returns into its parent's code."""

import os
from collections.abc import Callable


def fork(main: Callable[[], int | None]) -> int:
    """Returns the child's pid. It exits with what `main` returns, or with 1 if that raises."""
    if pid := os.fork():
        return pid
    status = 1
    try:
        status = main() or 0
    finally:
        os._exit(status)


def succeeds_in_a_fork(main: Callable[[], int | None]) -> bool:
    return os.waitpid(fork(main), 0)[1] == 0
