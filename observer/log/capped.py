"""A live session's log. As it nears its cap, the events that matter least are left out first, and counted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from fumehood.base.gaps import Gap
from fumehood.base.times import now
from fumehood.base.units import spell_size
from fumehood.observer.log import SMALLEST_CAP
from fumehood.observer.log.shapes import FILE_KINDS
from fumehood.observer.log.writer import LogWriter, open_lines

if TYPE_CHECKING:
    from fumehood.observer.events import Event, Header


# The share of the cap, in percent, up to which each kind is written.
_FOR_READS, _FOR_FILE_EVENTS, _FOR_SECRETS, _FOR_MOST, _FOR_DECISIONS = 40, 60, 70, 80, 85
_FOR_LAYERS = 50
_SHARES = {
    "read": _FOR_READS,
    "layer": _FOR_LAYERS,
    "secret_read": _FOR_SECRETS,
    **dict.fromkeys(FILE_KINDS, _FOR_FILE_EVENTS),
    **dict.fromkeys(("deny", "ask", "decision", "grant", "container", "gap", "limit"), _FOR_DECISIONS),
    **dict.fromkeys(("leftover", "discarded"), 90),
    **dict.fromkeys(("change", "content"), 98),
}
_NEVER_LEFT_OUT = ("lost", "command_end", "end")
_ROOM_FOR_A_SEAL, _ROOM_IN_A_LINE = 272, 20  # the second for its number, and its part of later seals
NO_ROOM = "Make room in the state folder. If the log is near its cap, start anew with a larger --max-log."
_KIND_AT = len('{"kind":"')
_SMALLEST_STRETCH, _MOST_STRETCHES = 32 << 10, 4096


class CappedLog:
    def __init__(self, descriptor: int, cap: int, sign: Callable[[str], str] | None = None) -> None:
        self._writer, self._cap, self._why = LogWriter(descriptor, sign), cap, "--max-log"
        self._left_out: Counter[str] = Counter()
        # A stream of events that has left a line out takes no more, however short: it stops, with no holes.
        # The shares above those hold lists, where one long entry must not cost the rest.
        self._spent_shares: set[int] = set()
        self.unwritten = 0
        # Byte ranges that hold nothing but file events and plain reads, which a short receipt can do without.
        self.file_stretches: list[list[int]] = []

    @property
    def losses(self) -> int:
        return self.unwritten + self._left_out.total()

    @property
    def is_capped(self) -> bool:
        return bool(self._left_out)

    def begin(self, header: Header) -> None:
        """Raises OSError."""
        self._writer.append([header])

    def add(self, events: Sequence[Event]) -> bool:
        """False unless all were written."""
        return self.add_lines(open_lines(events))

    def add_lines(self, lines: list[str], *, are_file_events: bool = False) -> bool:
        start, was_capped, kept = self._writer.size, self.is_capped, lines
        if was_capped or 100 * self._size_with(lines) > _FOR_READS * self._cap:
            kept = self._fitting(lines)
        is_written = self._write(kept)
        if are_file_events:
            self._note_stretch(start, self._writer.size)
        if self.is_capped and not was_capped:
            self.add_gap(Gap("log-cap", f"the log is near its cap of {spell_size(self._cap)} ({self._why})"))
        return is_written and len(kept) == len(lines)

    def add_all_or_none(self, events: Sequence[Event]) -> bool:
        """For what is not to happen unless it is logged, so that its absence is no loss."""
        lines, before = open_lines(events), self.unwritten
        size = self._size_with(lines)
        is_written = all(self._fits(event["kind"], size) for event in events) and self._write(lines)
        self.unwritten = before
        return is_written

    def stop_growing(self) -> None:
        """For when the owner's share of the disk is full. File events stop, and room stays for the rest."""
        cap = max(self._writer.size * 100 // _FOR_FILE_EVENTS, SMALLEST_CAP)
        if self._why == "--max-log" and cap < self._cap:
            self._cap, self._why = cap, "its owner's records fill their share of the disk"

    def room(self) -> int:
        return self._cap - self._writer.size

    def _size_with(self, lines: list[str]) -> int:
        return self._writer.size + _ROOM_FOR_A_SEAL + sum(map(len, lines)) + _ROOM_IN_A_LINE * len(lines)

    def _fits(self, kind: str, size: int) -> bool:
        share = _SHARES.get(kind, _FOR_MOST)
        is_open = share not in self._spent_shares and 100 * size <= share * self._cap
        return is_open or kind in _NEVER_LEFT_OUT

    def _fitting(self, lines: list[str]) -> list[str]:
        kept, size = [], self._size_with([])
        for line in lines:
            kind = line[_KIND_AT : line.index('"', _KIND_AT)]
            grown = size + len(line) + _ROOM_IN_A_LINE
            if self._fits(kind, grown):
                kept.append(line)
                size = grown
            else:
                self._left_out[kind] += 1
                if (share := _SHARES.get(kind, _FOR_MOST)) <= _FOR_DECISIONS:
                    self._spent_shares.add(share)
        return kept

    def _write(self, lines: list[str]) -> bool:
        """A full disk costs events, never the session."""
        try:
            self._writer.append_lines(lines)
        except OSError:
            self.unwritten += len(lines)
            return False
        return True

    def _note_stretch(self, start: int, end: int) -> None:
        stretches = self.file_stretches
        if stretches and stretches[-1][1] == start:
            stretches[-1][1] = end
            return
        if stretches and stretches[-1][1] - stretches[-1][0] < _SMALLEST_STRETCH:
            stretches.pop()
        if len(stretches) < _MOST_STRETCHES:
            stretches.append([start, end])

    def add_gap(self, gap: Gap) -> None:
        """For the few that come once, and that no cap may hide."""
        self._write(open_lines([{"kind": "gap", "time": now(), "code": gap.code, "text": gap.text}]))

    def tell_what_was_left_out(self) -> None:
        if self._left_out:
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in self._left_out.most_common())
            rest = "" if "change" in self._left_out else "; `changed` takes in all file events even so"
            self.add_gap(Gap("log-cap", f"events left out: {kinds}{rest}"))
