"""The page tells time in seconds since the session's start."""

from fumehood.base.times import seconds_since_epoch


def _moment(time: object) -> float | None:
    try:
        return seconds_since_epoch(time) if isinstance(time, str) else None
    except (ValueError, OverflowError, OSError):
        return None


class Clock:
    def __init__(self, started_at: str) -> None:
        self._start = _moment(started_at)

    def elapsed(self, time: object) -> float | None:
        moment = _moment(time)
        return None if moment is None or self._start is None else round(max(0.0, moment - self._start), 3)
