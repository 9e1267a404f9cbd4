"""This process's resource limits."""

import resource
from contextlib import suppress


def lift_own_limits() -> None:
    """The caller's limits are for the command. On the supervisor, they would cut the record short."""
    for name in ("AS", "CPU", "DATA", "FSIZE", "NOFILE"):
        number = getattr(resource, f"RLIMIT_{name}")
        for ceiling in (resource.getrlimit(number)[1], resource.RLIM_INFINITY):
            with suppress(OSError, ValueError):
                resource.setrlimit(number, (ceiling, ceiling))
