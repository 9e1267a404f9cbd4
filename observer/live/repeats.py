"""A loop on one denial or connect adds to a count, and not to the log's length."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fumehood.observer.events import Counted, Event


_MOST_KINDS = 10_000


class Repeats:
    def __init__(self) -> None:
        self._held: dict[tuple[object, ...], Counted | None] = {}

    def holds(self, event: Event) -> bool:
        """False for the first of its kind since the last `take`: that one is written at once."""
        if event["kind"] != "deny" and event["kind"] != "connect" and event["kind"] != "connect_result":
            return False
        key = tuple(value for name, value in event.items() if name not in ("time", "count"))
        if key not in self._held:
            if len(self._held) < _MOST_KINDS:
                self._held[key] = None
            return False
        if held := self._held[key]:
            held["count"] += event["count"]
        else:
            self._held[key] = event.copy()
        return True

    def take(self) -> list[Counted]:
        held, self._held = self._held, {}
        return list(filter(None, held.values()))
