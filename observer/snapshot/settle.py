"""Keeps what a session's changes came to at its end. Call it with the file rights of its owner."""

import os
from collections.abc import Iterator

from fumehood.base.paths import is_within, lineage
from fumehood.base.text import Json
from fumehood.observer.snapshot.capture import Budget
from fumehood.observer.snapshot.index import load_index, state_in
from fumehood.observer.snapshot.scan import Snapshot
from fumehood.observer.snapshot.states import FileState, Transition, are_alike
from fumehood.observer.snapshot.store import Store
from fumehood.observer.snapshot.sweep import in_use
from fumehood.observer.snapshot.tree import state_on_disk

_LOST = FileState("unknown", left_out="the snapshot is gone from the store")


def settle(
    store: Store, snapshot: Snapshot, session: str, changes: list[Json]
) -> tuple[list[Json], list[Transition]]:
    """The changes, corrected by comparing contents; and each path whose state differs, folders included."""
    with in_use(store):
        compared = {each.path: each for each in _compare(store, snapshot, changes)}
        differing = [each for each in compared.values() if not are_alike(each.before, each.after)]
        store.hold(session, snapshot.indexes, (), set[str]().union(*(each.digests() for each in differing)))
    corrected = (_corrected(change, compared) for change in changes)
    return [change for change in corrected if change], differing


def _compare(store: Store, snapshot: Snapshot, changes: list[Json]) -> Iterator[Transition]:
    budget = Budget(store)

    def keep(name: str, status: os.stat_result, folder: int) -> str:
        return budget.keep(name, status.st_mode, status.st_size, folder)[0]

    named = {change[key] for change in changes for key in ("path", "old_path") if key in change}
    paths = sorted({step for path in named for step in lineage(path)})
    for root, digest in snapshot.indexes.items():
        within = [path for path in paths if is_within(path, root) and path != "/"]
        index = load_index(store, digest) if within else None
        for path in within:
            yield Transition(path, state_in(index, path) if index else _LOST, state_on_disk(path, keep))


def _corrected(change: Json, compared: dict[str, Transition]) -> Json | None:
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
