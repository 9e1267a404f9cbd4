"""The lines and sections that a summary is made of. They are plain classes because `run` loads them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from fumehood.observer.receipt.digest import Group

if TYPE_CHECKING:
    from fumehood.observer.receipt.model import ChangeEntry

# The shortest view that lists an item: the receipt after `run`, that of `show`, or the report.
BRIEF, FULL, REPORT = range(3)
_TONES = ("plain", "info", "good", "warn", "bad")


class Item:
    """One line. It reads: label, joint, subject, xCOUNT, (detail), by whom; then the note beneath."""

    def __init__(
        self,
        label: str,
        joint: str,
        subject: str,
        *,
        tone: str = "plain",
        detail: str = "",
        note: str = "",
        count: int = 1,
        by: Sequence[int] = (),
        level: int = BRIEF,
        source: ChangeEntry | Group | None = None,
    ) -> None:
        self.label, self.joint, self.subject, self.detail, self.note = label, joint, subject, detail, note
        self.tone, self.count, self.by, self.level, self.source = tone, count, by, level, source
        # How many of the receipt's entries it stands for.
        self.size = len(source.changes) if isinstance(source, Group) else 1


class Section:
    """`size`, `total` and `tone` are of all its entries, however few a view goes on to list."""

    def __init__(
        self, items: Iterable[Item], total: str = "", size: int | None = None, *, advice: str = ""
    ) -> None:
        # The gravest first, so that no cut hides them.
        self.items = sorted(items, key=lambda item: {"bad": 0, "warn": 1}.get(item.tone, 2))
        self.total, self.advice = total, advice
        self.size = len(self.items) if size is None else size
        self.tone = worst(item.tone for item in self.items)


def worst(tones: Iterable[str]) -> str:
    return max(tones, key=_TONES.index, default="plain")


def tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {word}" for word, count in counts.items())
