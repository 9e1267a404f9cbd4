"""Picks out what the system's log is to hear of while a session lives."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, cast

from fumehood.observer.log.reader import known_event
from fumehood.observer.receipt.runs_later import Flags, may_run_later

if TYPE_CHECKING:
    from fumehood.observer.events import Event, FileEvent

Notice = dict[str, str | int | None]

# Of each sort. A flood of one must not push out the only notice of another.
MOST_A_MINUTE = 50
_MOST_REMEMBERED = 10_000
_WIDTH = 500
_GIVE_CONTENT = tuple(f'{{"kind":"{kind}",' for kind in ("write", "map", "rename", "link", "create"))


class Notices:
    """Each thing is told once."""

    def __init__(self, flags: Flags, program_of: Callable[[int], str]) -> None:
        self._flags, self._program_of = flags, program_of
        self._waiting: list[Notice] = []
        self._told: set[tuple[object, ...]] = set()
        self._counts, self._minute = Counter[tuple[str, ...]](), 0

    def take(self) -> list[Notice]:
        taken, self._waiting = self._waiting, []
        return taken

    def see(self, event: Event) -> None:
        if event["kind"] == "deny":
            facts: Notice = {name: event[name] for name in ("target", "rule", "enforced")}
            self._add(("live_denial", event["denied"]), event["by"], {"kind": event["denied"], **facts})
        elif event["kind"] == "secret_read" and not event["expected"]:
            self._add(
                ("unexpected_read",), event["by"], {"path": event["path"], "named_as": event["named_as"]}
            )

    def see_file_lines(self, lines: Iterable[str]) -> None:
        """File events come as text, and there are too many to parse them all."""
        for line in lines:
            if line.startswith(_GIVE_CONTENT) and (self._flags.has_links or may_run_later(line)):
                event = known_event(f"{line}}}\n")
                if event and (flag := self._flags.of_event(event)):
                    changed = cast("FileEvent", event)
                    self._add(
                        ("flagged_change", flag), changed["by"], {"path": changed["path"], "flagged": flag}
                    )

    def _add(self, sort: tuple[str, ...], actor: int, facts: Notice) -> None:
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._counts, self._minute = Counter(), minute
        if (key := (sort, *facts.values())) in self._told or self._counts[sort] >= MOST_A_MINUTE:
            return
        if len(self._told) >= _MOST_REMEMBERED:
            self._told.clear()
        self._told.add(key)
        self._counts[sort] += 1
        whole = {"event": sort[0], **facts, "by": actor, "program": self._program_of(actor)}
        self._waiting.append(
            {name: value[:_WIDTH] if isinstance(value, str) else value for name, value in whole.items()}
        )
