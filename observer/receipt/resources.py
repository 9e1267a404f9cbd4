"""Folds what a session used, the limits that it hit, and the files that it shared with another."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fumehood.base.text import counted
from fumehood.base.units import spell_size
from fumehood.observer.receipt.items import Item, Section
from fumehood.observer.receipt.tally import Tally

if TYPE_CHECKING:
    from collections.abc import Mapping

    from fumehood.observer.events import LimitHit, Overlap, OverlapEntry, Usage
    from fumehood.observer.receipt.model import LimitEntry, Receipt, UsageEntry

LIMITS = ("max-memory", "max-cpus", "max-processes")


def usage_entry(usage: Usage) -> UsageEntry:
    # A damaged record's number may fit no float.
    seconds = None if usage["cpu_ms"] is None else max(0, min(usage["cpu_ms"], 1 << 53)) / 1000
    return {"cpu_seconds": seconds, "peak_memory_bytes": usage["peak_memory_bytes"]}


class Resources:
    def __init__(self) -> None:
        self.usage: UsageEntry = {"cpu_seconds": None, "peak_memory_bytes": None}
        self.limits: Tally[LimitEntry] = Tally()
        self.overlaps: dict[tuple[str, str], OverlapEntry] = {}

    def use(self, usage: Usage | None) -> None:
        if usage:
            self.usage = usage_entry(usage)

    def hit(self, event: LimitHit) -> None:
        first: LimitEntry = {"limit": event["limit"], "count": 0, "by": []}
        self.limits.add(event["limit"], event["by"], first)["count"] += event["count"]

    def overlap(self, event: Overlap) -> None:
        self.overlaps[event["path"], event["session"]] = {"path": event["path"], "session": event["session"]}


def usage_words(usage: UsageEntry) -> str:
    seconds, peak = usage["cpu_seconds"], usage["peak_memory_bytes"]
    cpu = "" if seconds is None else f"{seconds:,.2f} s of CPU time"
    return ", ".join(filter(None, [cpu, "" if peak is None else f"{spell_size(peak)} of memory at the peak"]))


def effect_of(limit: str, count: int) -> str:
    return {
        "max-memory": f"{counted(count, 'process was', 'processes were')} killed",
        "max-cpus": f"slowed in {counted(count, 'period')} of 0.1 s",
        "max-processes": f"{counted(count, 'fork was', 'forks were')} refused",
    }.get(limit, counted(count, "time"))


def with_value(limit: str, policy: Mapping[str, object]) -> str:
    """`policy` is the stored form."""
    limits = policy.get("limits")
    value = limits.get(limit.replace("-", "_")) if isinstance(limits, dict) else None
    if limit == "max-memory" and isinstance(value, int):
        return f"{limit} {spell_size(value)}"
    return f"{limit} {str(value).removesuffix('.0')}" if isinstance(value, int | float) else limit


def limits_section(receipt: Receipt) -> Section:
    return Section(
        Item(
            "hit",
            " ",
            with_value(each["limit"], receipt["policy"]),
            tone="info" if each["limit"] == "max-cpus" else "bad",
            detail=effect_of(each["limit"], each["count"]),
            by=each["by"],
        )
        for each in receipt["limits_hit"]
    )


def overlaps_section(receipt: Receipt) -> Section:
    return Section(
        Item(f"session {each['session']} also changed", " ", each["path"], tone="warn")
        for each in receipt["overlaps"]
    )
