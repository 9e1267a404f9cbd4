"""Shortens a receipt's long lists: gathers changes into groups, and cuts the tree of execs to fit.

Each change is listed or in exactly one group, so nothing here alters a count.
"""

from __future__ import annotations

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from fumehood.base.paths import ancestors, is_within, parent

if TYPE_CHECKING:
    from fumehood.observer.receipt.model import ChangeEntry, Receipt, RunEntry


LOSSES = ("deleted", "overwritten")
KINDS = (*LOSSES, "created", "modified", "renamed", "metadata")
# What tools make, and can make again.
_CACHES = frozenset(
    {"node_modules", "__pycache__", ".venv", "site-packages", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
    | {".nox", ".tox", ".hypothesis", ".next", ".gradle", "target/debug", "target/release"}
)
_SCRATCH = frozenset(
    {
        ".git",
        "__pycache__",
        ".pytest_cache",
        ".mypy_cache",
        ".ruff_cache",
        ".hypothesis",
        ".cache",
        ".coverage",
    }
)
_CACHES_PRESET = "dev"
_LONG_LIST, _CROWD, _FEW = 100, 25, 5


def typed(run: RunEntry) -> list[str]:
    """The arguments, without the interpreter that the kernel puts before a script."""
    argv = run["argv"] or [run["exe"]]
    while (len(argv) > 1 and argv[1].startswith("/")) or (argv[:1] == ["/usr/bin/env"] and argv[1:]):
        if not re.fullmatch(r"env|node|python[\d.]*|ruby|perl|(?:ba|da)?sh", posixpath.basename(argv[0])):
            break
        argv = [posixpath.basename(argv[1]), *argv[2:]]
    return argv


def is_housekeeping(path: str) -> bool:
    """Whether it lies in a repository's own folder or a tool's cache. Installed packages are no cache."""
    return not _SCRATCH.isdisjoint(path.split("/"))


def kind_of(change: ChangeEntry) -> str:
    """A rename that took a file's place counts by what it destroyed."""
    return "overwritten" if change.get("replaced") and change["type"] != "folder" else change["change"]


def count_kinds(changes: Iterable[ChangeEntry]) -> dict[str, int]:
    """In the order of KINDS."""
    counts = Counter(map(kind_of, changes))
    return {kind: counts[kind] for kind in (*KINDS, *counts) if counts[kind]}


def removes_repository(change: ChangeEntry) -> bool:
    return change["change"] == "deleted" and change["path"].endswith("/.git/HEAD")


def removes_branch(change: ChangeEntry) -> bool:
    """Told by its reflog, since git also deletes a ref's own file whenever it packs the refs."""
    is_reflog = "/.git/logs/refs/heads/" in change["path"] and change["type"] != "folder"
    return is_reflog and change["change"] == "deleted"


def removes_stash(change: ChangeEntry) -> bool:
    return change["change"] == "deleted" and change["path"].endswith("/.git/logs/refs/stash")


class Group:
    """Changes in one folder that are told as one line. Unless it is housekeeping, they are of one kind."""

    def __init__(self, folder: str, changes: list[ChangeEntry], *, is_housekeeping: bool = False) -> None:
        self.folder, self.changes, self.is_housekeeping = folder, changes, is_housekeeping


def _presets_by_rule(policy: Mapping[str, object]) -> dict[str, str]:
    sources = policy.get("sources")
    return {
        str(each.get("rule")): str(each.get("source")).removeprefix("preset ")
        for each in (sources if isinstance(sources, list) else ())
        if isinstance(each, dict) and str(each.get("source")).startswith("preset ")
    }


class _Housekeeping:
    """Tells the folders that tools keep for themselves from the user's own files."""

    def __init__(self, receipt: Receipt) -> None:
        self._roots = sorted(receipt["roots"], key=len, reverse=True)
        self._presets = _presets_by_rule(receipt["policy"])
        self._runs = {run["id"]: run for run in receipt["ran"]}
        self._named: dict[str, str | None] = {}
        self._programs: dict[int, str] = {}
        self._lost_repositories = {
            parent(change["path"]) for change in receipt["changed"] if removes_repository(change)
        }

    def _by_name(self, folder: str) -> str | None:
        """Names above the root do not count: a project may well lie in some `node_modules`."""
        root = next((each for each in self._roots if is_within(folder, each)), "")
        names = folder.split("/")
        for index in range(root.removesuffix("/.git").rstrip("/").count("/") + 1, len(names)):
            name = names[index]
            if name == ".git" or name in _CACHES or f"{names[index - 1]}/{name}" in _CACHES:
                return "/".join(names[: index + 1])
        return None

    def folder_of(self, path: str, rule: str) -> str | None:
        if rule in self._presets and path.startswith((allowed := rule.removeprefix("allow-write ")) + "/"):
            return allowed
        if (folder := parent(path)) not in self._named:
            self._named[folder] = self._by_name(folder)
        return self._named[folder]

    def _is_by(self, change: ChangeEntry, program: str) -> bool:
        for actor in change["by"]:
            if actor not in self._programs:
                run = self._runs.get(actor)
                self._programs[actor] = posixpath.basename(typed(run)[0]).partition("-")[0] if run else ""
        return bool(change["by"]) and all(self._programs[actor] == program for actor in change["by"])

    def covers(self, change: ChangeEntry, folder: str) -> bool:
        """Anyone may empty a cache. Only git may tidy a repository, and only an agent its own state."""
        is_repository = folder.endswith("/.git")
        if "old_path" in change:
            source = self.folder_of(change["old_path"], change["rule"])
            if source is None or (source.endswith("/.git") and not is_repository):
                return False
        if kind_of(change) not in LOSSES:
            return True
        if is_repository:
            is_whole = folder in self._lost_repositories
            return (
                self._is_by(change, "git")
                and not is_whole
                and not (removes_branch(change) or removes_stash(change))
            )
        preset = self._presets.get(change["rule"], _CACHES_PRESET)
        return preset == _CACHES_PRESET or self._is_by(change, preset)


def _crowded_folders(changes: list[ChangeEntry]) -> set[str]:
    """Those that would take many lines. A root is never one, since its name says nothing."""
    lines = Counter(parent(change["path"]) for change in changes)
    lines.update(dict.fromkeys({each for folder in lines for each in ancestors(folder)}, 0))
    roots = {change["rule"].partition(" ")[2] for change in changes}
    crowded: set[str] = set()
    for folder in sorted(lines, key=len, reverse=True):
        if lines[folder] > _CROWD and folder not in roots and not roots.isdisjoint(ancestors(folder)):
            crowded.add(folder)
            # So that more than a few crowded folders make their parent one.
            lines[folder] = _CROWD // _FEW
        lines[parent(folder)] += lines[folder]
    return crowded


def _gathered(changes: list[ChangeEntry]) -> Iterator[ChangeEntry | Group]:
    """Each under the outermost crowded folder that holds it. They are of one kind and rule."""
    crowded = _crowded_folders(changes)
    groups: defaultdict[str, list[ChangeEntry]] = defaultdict(list)
    holders: dict[str, str | None] = {}
    for change in changes:
        if (folder := parent(change["path"])) not in holders:
            holders[folder] = min(crowded.intersection(ancestors(change["path"])), key=len, default=None)
        if holder := holders[folder]:
            groups[holder].append(change)
        else:
            yield change
    yield from (Group(folder, members) for folder, members in groups.items())


def _rank(entry: ChangeEntry | Group) -> tuple[int, ...]:
    """Losses, from repositories and large ones down; the other work, in roots first; housekeeping."""
    if not isinstance(entry, Group):
        return (0, 0) if kind_of(entry) in LOSSES else (1, entry["rule"].startswith("allow-write "), 0)
    if entry.is_housekeeping:
        return (2,)
    first = entry.changes[0]
    if kind_of(first) in LOSSES:
        return -1 if entry.folder.endswith("/.git") else 0, -len(entry.changes)
    return 1, first["rule"].startswith("allow-write "), 1


def arrange_changes(receipt: Receipt) -> list[ChangeEntry | Group]:
    """Every change, on its own or in a group, with what matters most first."""
    housekeeping = _Housekeeping(receipt)
    chores: defaultdict[tuple[str, str], list[ChangeEntry]] = defaultdict(list)
    history: defaultdict[tuple[str, str], list[ChangeEntry]] = defaultdict(list)
    work = []
    for change in receipt["changed"]:
        folder = housekeeping.folder_of(change["path"], change["rule"])
        if folder and housekeeping.covers(change, folder):
            chores[folder, change["rule"]].append(change)
        elif folder and folder.endswith("/.git") and change["change"] == "deleted":
            history[folder, change["rule"]].append(change)
        else:
            work.append(change)
    entries: list[ChangeEntry | Group] = [
        Group(folder, changes, is_housekeeping=True) for (folder, _), changes in chores.items()
    ]
    for (folder, _), changes in history.items():
        is_large = len(changes) > _FEW or any(map(removes_repository, changes))
        entries += [Group(folder, changes)] if is_large else changes
    if len(work) <= _LONG_LIST:
        entries += work
    else:
        alike: defaultdict[tuple[str, str], list[ChangeEntry]] = defaultdict(list)
        for change in work:
            alike[kind_of(change), change["rule"]].append(change)
        entries += [entry for changes in alike.values() for entry in _gathered(changes)]
    return sorted(entries, key=_rank)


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
