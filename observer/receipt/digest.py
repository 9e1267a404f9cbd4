"""Chooses what a receipt for people lists, and what it only counts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from fumehood.base.paths import ancestors, parent

if TYPE_CHECKING:
    from fumehood.observer.receipt.model import ChangeEntry, Receipt, RunEntry


_NOISY_FOLDERS = (
    r"\.git|node_modules|__pycache__|\.venv|site-packages|\.(?:mypy|pytest|ruff)_cache|\.[nt]ox|\.hypothesis"
    r"|\.next|\.gradle|target/(?:debug|release)"
)
_NOISE = rf".*?/(?:{_NOISY_FOLDERS})/"


def _housekeeping_rules(policy: Mapping[str, object]) -> set[str]:
    """Those that presets bring: caches, and an agent's own state."""
    sources = policy.get("sources")
    return {
        str(each.get("rule"))
        for each in (sources if isinstance(sources, list) else ())
        if isinstance(each, dict) and str(each.get("source")).startswith("preset ")
    }


def _crowded_folders(changes: list[ChangeEntry], most: int) -> set[str]:
    """The deepest folders that each hold a good share of a list that is too long."""
    crowded: set[str] = set()
    counts = Counter(parent(change["path"]) for change in changes) if len(changes) > most else Counter()
    counts.update(dict.fromkeys({each for folder in counts for each in ancestors(folder)}, 0))
    roots = {change["rule"].partition(" ")[2] for change in changes}
    for folder in sorted(counts, key=len, reverse=True):
        if (
            counts[folder] > most // 4
            and folder not in roots
            and any(each in roots for each in ancestors(folder))
        ):
            crowded.add(folder)
        else:
            counts[parent(folder)] += counts[folder]
    return crowded


def fold_changes(receipt: Receipt, most: int) -> tuple[list[ChangeEntry], Counter[tuple[str, str]]]:
    """The changes to list, those in roots first; and the others, counted by folder and rule."""
    housekeeping = _housekeeping_rules(receipt["policy"])
    plain, listed, folded = [], [], Counter[tuple[str, str]]()
    for change in receipt["changed"]:
        allowed = change["rule"].removeprefix("allow-write ") + "/"
        if change["rule"] in housekeeping and change["path"].startswith(allowed):
            folded[allowed, change["rule"]] += 1
        elif noise := re.match(_NOISE, change["path"]):
            folded[noise[0], change["rule"]] += 1
        else:
            plain.append(change)
    crowded = _crowded_folders(plain, most)
    for change in plain:
        if folder := next(filter(crowded.__contains__, ancestors(change["path"])), None):
            folded[f"{folder}/", change["rule"]] += 1
        else:
            listed.append(change)
    return sorted(listed, key=lambda change: change["rule"].startswith("allow-write ")), folded


def outline(runs: list[RunEntry], most: int) -> list[tuple[RunEntry, int]]:
    """As many levels of the tree of execs as fit. Each comes with the number that it hides."""
    depths: dict[int | None, int] = {}
    pids: dict[int | None, int] = {run["id"]: run["pid"] for run in runs}
    for run in runs:
        # A program that replaces itself with another is one process.
        depths[run["id"]] = depths.get(run["parent"], -1) + (pids.get(run["parent"]) != run["pid"])
    sizes = Counter(depths.values())
    deepest = 1
    while deepest + 1 in sizes and sum(sizes[depth] for depth in range(deepest + 2)) <= most:
        deepest += 1
    hidden: Counter[int | None] = Counter()
    for run in reversed(runs):
        if depths[run["id"]] > deepest:
            hidden[run["parent"]] += 1 + hidden[run["id"]]
    return [(run, hidden[run["id"]]) for run in runs if depths[run["id"]] <= deepest]
