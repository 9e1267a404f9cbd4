"""When things happened: what a trace needs from the effect log beyond the receipt."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from fumehood.base.text import Json
from fumehood.observer.events import FILE_EVENTS
from fumehood.observer.log.reader import LogReader

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def nanoseconds(text: object) -> int | None:
    """None for anything but a time that OTLP can carry."""
    if not isinstance(text, str):
        return None
    try:
        time = (datetime.fromisoformat(text) - _EPOCH) // _MICROSECOND * 1000
    except (TypeError, ValueError):
        return None
    return time if 0 < time < 1 << 63 else None


class Times:
    def __init__(self, log: LogReader, receipt: Json) -> None:
        self.exits: dict[int, int] = {}
        self.touches: dict[tuple[int, str], int] = {}  # the last, by exec and changed path
        # By exec, kind, target, rule and `enforced`: the first attempt's time, and the count.
        self.denials: dict[tuple[int, str, str, str, bool], tuple[int, int]] = {}
        self._runs = {run["id"]: run for run in receipt["ran"]}
        self._changed = {change["path"] for change in receipt["changed"]}
        self.start = self.last = nanoseconds(receipt["started_at"]) or 0
        for _, event in log.events():
            time = nanoseconds(event.get("time")) or self.last
            self.start, self.last = self.start or time, max(self.last, time)
            # The receipt has a gap for each damaged line.
            with suppress(KeyError, TypeError):
                self._add(event, time)

    def _add(self, event: Json, time: int) -> None:
        if event["kind"] in FILE_EVENTS and event["path"] in self._changed:
            self.touches[event["by"], event["path"]] = time
        elif event["kind"] == "exit":
            self._exit(self._runs.get(event["id"]), time)
        elif event["kind"] == "deny" and isinstance(event["count"], int):
            key = (event["by"], event["denied"], event["target"], event["rule"], event["enforced"])
            first, count = self.denials.get(key, (time, 0))
            self.denials[key] = first, count + event["count"]

    def _exit(self, run: Json | None, time: int) -> None:
        """A program that replaced itself with another ends with that one, whose status it shares."""
        while run and run["id"] not in self.exits:
            self.exits[run["id"]] = time
            earlier = self._runs.get(run["parent"])
            run = earlier if earlier and earlier["pid"] == run["pid"] else None
