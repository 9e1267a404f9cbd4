"""Tells which of the files that a test run opened were changed after it had opened them."""

from __future__ import annotations

from collections.abc import Container, Sequence
from itertools import islice, takewhile
from typing import TYPE_CHECKING

from fumehood.base.paths import ancestors, is_within
from fumehood.observer.receipt.digest import is_housekeeping
from fumehood.observer.receipt.test_runs import is_test
from fumehood.policy.tool_habits import source_of

if TYPE_CHECKING:
    from fumehood.observer.events import FileEvent
    from fumehood.observer.receipt.model import ChangeEntry, RunEntry, TestRunEntry

_MOST_PAIRS = 500_000
_MOST_LATER = 100


class StaleTests:
    def __init__(self, roots: Sequence[str]) -> None:
        self._roots = roots
        self._run_of: dict[int | None, int] = {}  # for each exec in a test run, the outermost
        self._opened: dict[str, set[int]] = {}  # by these runs, and not changed since
        self._folders: set[str] = set()  # above those
        self._products: dict[str, int] = {}  # what a run wrote itself, as a build does
        self._stale: dict[int, set[str]] = {}
        self._pairs = 0
        self._latest = 0
        # By the order of their last change outside any run: the latest run that had begun by then.
        self._changed_after: dict[str, int] = {}

    def _counts(self, path: str) -> bool:
        root = next((each for each in self._roots if is_within(path, each)), None)
        return root is not None and not is_housekeeping(path[len(root) :])

    def exec(self, run: RunEntry) -> None:
        if test := self._run_of.get(run["parent"]) or (is_test(run["argv"]) and run["id"]):
            self._run_of[run["id"]] = test
            self._latest = max(self._latest, test)
            self.read(run["id"], run["exe"])

    def read(self, actor: int, path: str) -> None:
        if not (test := self._run_of.get(actor)) or self._pairs > _MOST_PAIRS:
            return
        if not self._counts(path := source_of(path)) or self._products.get(path) == test:
            return
        if path not in self._opened:
            self._folders.update(ancestors(path))
        runs = self._opened.setdefault(path, set())
        self._pairs += test not in runs
        runs.add(test)

    def change(self, event: FileEvent) -> None:
        if not self._run_of or event["kind"] == "open" or event["kind"] == "attr":
            return
        test, paths = self._run_of.get(event["by"]), [event["path"]]
        if event["kind"] == "rename":
            paths.append(event["old_path"])
            for folder in self._folders.intersection(paths):
                paths += (path for path in self._opened if is_within(path, folder))
        for path in paths:
            for run in self._opened.pop(path, set()) - {test}:
                self._stale.setdefault(run, set()).add(path)
        if test and self._pairs <= _MOST_PAIRS:
            self._pairs += event["path"] not in self._products
            self._products[event["path"]] = test
        elif not test and self._counts(event["path"]):
            self._changed_after.pop(event["path"], None)
            if len(self._changed_after) < _MOST_PAIRS:
                self._changed_after[event["path"]] = self._latest

    def keep_lasting(self, changed: Container[str]) -> None:
        """Forgets the later changes that came to nothing, such as an editor's drafts."""
        self._changed_after = {path: run for path, run in self._changed_after.items() if path in changed}

    def changed_later(self, test: int) -> list[str]:
        """The latest changes since it began, whether or not it had opened those files."""
        later = takewhile(lambda each: each[1] >= test, reversed(self._changed_after.items()))
        return sorted(path for path, _ in islice(later, _MOST_LATER))

    def of(self, test: int) -> list[str] | None:
        """None if there was too much to follow."""
        stale = sorted(self._stale.get(test, ()))
        return stale if stale or self._pairs <= _MOST_PAIRS else None


def test_entries(
    runs: Sequence[RunEntry], tests: StaleTests | None, changes: Sequence[ChangeEntry]
) -> list[TestRunEntry]:
    """`tests` is None if the reads of the roots were not recorded."""
    if tests and runs:
        tests.keep_lasting({each["path"] for each in changes if each["type"] != "folder"})
    return [
        {
            "id": run["id"],
            "cwd": run["cwd"],
            "exit_code": run["exit_code"],
            "stale": tests.of(run["id"]) if tests else None,
            "changed_later": tests.changed_later(run["id"]) if tests else None,
        }
        for run in runs
    ]
