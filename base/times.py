"""Times as records spell them."""

import time
from datetime import datetime
from functools import lru_cache


@lru_cache(maxsize=4)
def whole_second(seconds: str) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(int(seconds)))


def timestamp(nanoseconds: int) -> str:
    """RFC 3339 in UTC, at a fixed width so that times sort as text."""
    digits = str(nanoseconds).zfill(10)
    return f"{whole_second(digits[:-9])}.{digits[-9:-3]}Z"


def now() -> str:
    return timestamp(time.time_ns())


def seconds_since_epoch(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
