"""When things happened: what a trace needs from the effect log beyond the receipt."""

from datetime import UTC, datetime, timedelta

from fumehood.observer.events import Event
from fumehood.observer.log.reader import LogReader
from fumehood.observer.log.validation import UnknownEvent
from fumehood.observer.receipt.model import Receipt, RunEntry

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
    def __init__(self, log: LogReader, receipt: Receipt) -> None:
        self.exits: dict[int, int] = {}
        self.touches: dict[tuple[int, str], int] = {}  # the last, by exec and changed path
        self.secret_reads: dict[tuple[int, str], int] = {}  # the first, by exec and path
        # By exec, kind, target, rule and `enforced`: the first attempt's time, and the count.
        self.denials: dict[tuple[int, str, str, str, bool], tuple[int, int]] = {}
        self._runs: dict[int | None, RunEntry] = {run["id"]: run for run in receipt["ran"]}
        self._changed = {change["path"] for change in receipt["changed"]}
        self.start = self.last = nanoseconds(receipt["started_at"]) or 0
        for _, event in log.events():
            time = nanoseconds(event.get("time")) or self.last
            self.start, self.last = self.start or time, max(self.last, time)
            if not isinstance(event, UnknownEvent) and event["kind"] != "seal":
                self._add(event, time)

    def _add(self, event: Event, time: int) -> None:
        match event["kind"]:
            case "create" | "open" | "write" | "map" | "attr" | "rename" | "link" | "delete":
                if event["path"] in self._changed:
                    self.touches[event["by"], event["path"]] = time
            case "secret_read":
                self.secret_reads.setdefault((event["by"], event["path"]), time)
            case "exit":
                self._exit(self._runs.get(event["id"]), time)
            case "deny":
                key = (event["by"], event["denied"], event["target"], event["rule"], event["enforced"])
                first, count = self.denials.get(key, (time, 0))
                self.denials[key] = first, count + event["count"]

    def _exit(self, run: RunEntry | None, time: int) -> None:
        """A program that replaced itself with another ends with that one, whose status it shares."""
        while run and run["id"] not in self.exits:
            self.exits[run["id"]] = time
            earlier = self._runs.get(run["parent"])
            run = earlier if earlier and earlier["pid"] == run["pid"] else None
