"""Tells which of the files that a test run opened were changed after it had opened them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fumehood.base.paths import ancestors, is_within
from fumehood.observer.receipt.digest import is_housekeeping
from fumehood.observer.receipt.test_runs import is_test

if TYPE_CHECKING:
    from fumehood.observer.events import FileEvent
    from fumehood.observer.receipt.model import RunEntry

_MOST_PAIRS = 500_000
# Python opens this in place of a source file that has not changed.
_BYTECODE = r"/__pycache__/([^/.]+)\.[^/]+\.pyc$"


class StaleTests:
    def __init__(self, roots: Sequence[str]) -> None:
        self._roots = roots
        self._run_of: dict[int | None, int] = {}  # for each exec in a test run, the outermost
        self._opened: dict[str, set[int]] = {}  # by these runs, and not changed since
        self._folders: set[str] = set()  # above those
        self._products: dict[str, int] = {}  # what a run wrote itself, as a build does
        self._stale: dict[int, set[str]] = {}
        self._pairs = 0

    def exec(self, run: RunEntry) -> None:
        if test := self._run_of.get(run["parent"]) or (is_test(run["argv"]) and run["id"]):
            self._run_of[run["id"]] = test
            self.read(run["id"], run["exe"])

    def read(self, actor: int, path: str) -> None:
        if not (test := self._run_of.get(actor)) or self._pairs > _MOST_PAIRS:
            return
        if path.endswith(".pyc"):
            path = re.sub(_BYTECODE, r"/\1.py", path)
        root = next((each for each in self._roots if is_within(path, each)), None)
        if root is None or self._products.get(path) == test or is_housekeeping(path[len(root) :]):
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

    def of(self, test: int) -> list[str] | None:
        """None if there was too much to follow."""
        stale = sorted(self._stale.get(test, ()))
        return stale if stale or self._pairs <= _MOST_PAIRS else None
