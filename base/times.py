"""Times as records spell them."""

import time
from functools import lru_cache


@lru_cache(maxsize=4)
def _whole_second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


def timestamp(nanoseconds: int) -> str:
    """RFC 3339 in UTC, at a fixed width so that times sort as text."""
    return f"{_whole_second(nanoseconds // 1_000_000_000)}.{nanoseconds // 1000 % 1_000_000:06d}Z"


def now() -> str:
    return timestamp(time.time_ns())


def seconds_since_epoch(text: str) -> float:
    from datetime import datetime

    return datetime.fromisoformat(text).timestamp()
