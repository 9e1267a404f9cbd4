"""Keeps what a session's changes came to at its end. Call it with the file rights of its owner."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

from fumehood.base.paths import is_within, lineage
from fumehood.observer.receipt.file_states import FileState, Transition, are_alike
from fumehood.snapshot.capture import Budget
from fumehood.snapshot.index import Index, load_index, state_in
from fumehood.snapshot.repositories import Repositories
from fumehood.snapshot.scan import Snapshot
from fumehood.snapshot.secret_copies import mark_secrets
from fumehood.snapshot.store import Store
from fumehood.snapshot.sweep import in_use
from fumehood.snapshot.tree import Tree

if TYPE_CHECKING:
    from fumehood.observer.events import NetChange


_LOST = FileState("unknown", left_out="the snapshot is gone from the store")


def compare_contents(
    store: Store, snapshot: Snapshot, session: str, changes: list[NetChange]
) -> tuple[list[NetChange], list[Transition]]:
    """The changes, corrected by comparing contents; and each path whose state differs, folders included."""
    named = {path for change in changes for path in (change["path"], change.get("old_path")) if path}
    paths = sorted({step for path in named for step in lineage(path)} - {"/"})
    with in_use(store), closing(Tree(snapshot.indexes, store.journal_of(session))) as tree:
        indexes = {
            root: load_index(store, digest)
            for root, digest in snapshot.indexes.items()
            if any(is_within(path, root) for path in paths)
        }
        compared = {each.path: each for each in _compare(store, tree, indexes, paths)}
        differing = [each for each in compared.values() if not are_alike(each.before, each.after)]
        found = list(filter(None, indexes.values()))
        kept = mark_secrets(store, found, differing) + _unchanged_in_git(found, compared, differing)
        store.sync()
        store.hold(session, snapshot.indexes, (), set[str]().union(*(each.digests() for each in kept)))
    corrected = (_corrected(change, compared) for change in changes)
    return [change for change in corrected if change], kept


def _compare(
    store: Store, tree: Tree, indexes: dict[str, Index | None], paths: list[str]
) -> Iterator[Transition]:
    budget = Budget(store)

    def keep(name: str, status: os.stat_result, folder: int) -> str:
        return budget.keep(name, status.st_mode, status.st_size, folder)[0]

    for root, index in indexes.items():
        for path in paths:
            if is_within(path, root):
                yield Transition(path, state_in(index, path) if index else _LOST, tree.state(path, keep))


def _unchanged_in_git(
    indexes: list[Index], compared: dict[str, Transition], differing: list[Transition]
) -> list[Transition]:
    """In a changed repository, `undo` takes a file with new times for another's work, unless it is listed."""
    repositories = Repositories(compared)
    changed = {repositories.storing(each.path) for each in differing} - {None}
    if not changed:
        return []
    unchanged = [each for each in compared.values() if are_alike(each.before, each.after)]
    for index in indexes:
        for path in (f"{folder}/index" for folder, names in index.items() if "index" in names):
            if path not in compared:
                unchanged.append(Transition(path, state := state_in(index, path), state))
    return [
        each
        for each in unchanged
        if each.after and each.after.type == "file" and repositories.storing(each.path) in changed
    ]


def _corrected(change: NetChange, compared: dict[str, Transition]) -> NetChange | None:
    _, before, after = compared.get(change["path"], (None, None, None))
    if change["change"] == "renamed":
        origin = compared.get(change["old_path"])
        if after and after.sha256 and origin and origin.before and origin.before.sha256:
            return change | {"modified": not origin.before.has_content_of(after)}
        return change
    if not (before and after and before.sha256 and after.sha256) or change["change"] == "deleted":
        return change
    if not before.has_content_of(after):
        return change | {"change": "modified"}
    if before.mode != after.mode or change["change"] == "metadata":
        return change | {"change": "metadata"}
    return None
