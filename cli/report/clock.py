"""The page tells time in seconds since the session's start."""

from contextlib import suppress

from fumehood.base.times import seconds_since_epoch


def _moment(time: object) -> float | None:
    if isinstance(time, str):
        with suppress(ValueError, OverflowError, OSError):
            return seconds_since_epoch(time)
    return None


class Clock:
    def __init__(self, started_at: str) -> None:
        self._start = _moment(started_at)

    def elapsed(self, time: object) -> float | None:
        moment = _moment(time)
        return None if moment is None or self._start is None else round(max(0.0, moment - self._start), 3)
