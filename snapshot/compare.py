"""Holds a session's changes against its snapshot, at its end. Call it with the file rights of its owner."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from fumehood.base.paths import ancestors, is_within
from fumehood.observer.live.ring_event import INODE_MASK
from fumehood.observer.receipt.file_states import OUTSIDE, UNRECORDED, FileState, Transition, are_alike
from fumehood.observer.receipt.net_changes import NetChanges, every_change
from fumehood.observer.receipt.touched import Touched
from fumehood.snapshot.capture import Budget
from fumehood.snapshot.index import Index, inode_in, inodes_in, state_in
from fumehood.snapshot.repositories import Repositories, context_of
from fumehood.snapshot.scan import Scan, Snapshot
from fumehood.snapshot.secret_copies import mark_secrets
from fumehood.snapshot.store import Store
from fumehood.snapshot.sweep import in_use
from fumehood.snapshot.tree import Tree

if TYPE_CHECKING:
    from fumehood.observer.events import NetChange

_LOST = FileState("unknown", left_out="the snapshot is gone from the store")


def compare_contents(
    store: Store,
    snapshot: Snapshot,
    roots: Iterable[str],
    touched: Touched,
    rule_for: Callable[[str], str],
    *,
    has_holes: bool,
) -> tuple[NetChanges, list[Transition]]:
    """The changes, corrected by comparing contents; and each path whose state differs, folders included."""
    with in_use(store), closing(Tree(snapshot.digests, store.journal_of(snapshot.session))) as tree:
        comparison = _Comparison(store, snapshot, tree)
        comparison.fill_in(touched, rule_for)
        every, remade = every_change(touched, tree)
        compared = comparison.of_changes(changes := list(every))
        if has_holes:
            compared |= comparison.of_the_rest(compared)
        differing = [each for _, each in sorted(compared.items()) if not are_alike(each.before, each.after)]
        kept = mark_secrets(store, comparison.loaded(), differing)
        kept += comparison.unchanged_in_git(Repositories(compared, roots), compared, differing)
        store.hold(snapshot.session, snapshot.digests, set[str]().union(*(each.digests() for each in kept)))
        for root in snapshot.digests:
            store.release_index(root, snapshot.session)
    corrected = (_corrected(change, compared) for change in changes)
    return NetChanges(filter(None, corrected), remade), kept


class _Comparison:
    def __init__(self, store: Store, snapshot: Snapshot, tree: Tree) -> None:
        self._store, self._snapshot, self._tree = store, snapshot, tree
        self._budget = Budget(store)
        self._indexes: dict[str, Index | None] = {}

    def _root_of(self, path: str) -> str | None:
        return next((root for root in self._snapshot.digests if is_within(path, root)), None)

    def _index(self, root: str) -> Index | None:
        """Loaded at first need, since a large one takes a while."""
        if root not in self._indexes:
            self._indexes[root] = self._snapshot.load_index(root)
        return self._indexes[root]

    def loaded(self) -> list[Index]:
        return list(filter(None, self._indexes.values()))

    def _before(self, path: str) -> FileState | None:
        index = self._index(root) if (root := self._root_of(path)) else None
        return state_in(index, path) if index else _LOST

    def _existed(self, path: str) -> bool | None:
        before = self._before(path)
        return None if before and before.type == "unknown" else before is not None

    @cached_property
    def _names(self) -> dict[int, list[str]]:
        """At the start, by the part of the inode's number that events have."""
        names = defaultdict(list)
        for index in filter(None, map(self._index, self._snapshot.digests)):
            for path, inode in inodes_in(index):
                names[inode & INODE_MASK].append(path)
        return names

    def fill_in(self, touched: Touched, rule_for: Callable[[str], str]) -> None:
        """Adds what no event could tell: a file's other names, and whether one was replaced."""
        touched.settle_replaced(self._existed)
        for inode in touched.by_inode:
            for path in self._names.get(inode, ()):
                touched.add_first_name(path, inode, rule_for(path))

    def _keep(self, name: str, status: os.stat_result, folder: int) -> str:
        return self._budget.keep(name, status.st_mode, status.st_size, folder)[0]

    def _transitions(self, paths: Iterable[str], doubt: str | None = None) -> dict[str, Transition]:
        return {
            path: Transition(path, self._before(path), self._tree.state(path, self._keep), doubt)
            for path in sorted(paths)
            if self._root_of(path)
        }

    def of_changes(self, changes: list[NetChange]) -> dict[str, Transition]:
        named = {path for change in changes for path in (change["path"], change.get("old_path")) if path}
        compared = self._transitions(named)
        # A folder that someone else removed must come back, if the session's files are to.
        above = self._transitions({folder for path in named for folder in ancestors(path)} - named)
        compared |= {path: each for path, each in above.items() if not each.after}
        for change in changes:
            if change["path"] in compared and self._was_moved_in(change, named):
                compared[change["path"]] = compared[change["path"]]._replace(doubt=OUTSIDE)
        return compared

    def _inode_now(self, path: str) -> int | None:
        with suppress(OSError):
            return status.st_ino if (status := self._tree.status(path)) else None
        return None

    def _was_moved_in(self, change: NetChange, named: set[str]) -> bool:
        """Whether the session changed a file that someone else had moved over one of the snapshot's."""
        if change["change"] in ("created", "deleted") or change["type"] != "file":
            return False
        origin = change.get("old_path", change["path"])
        index = self._index(root) if (root := self._root_of(origin)) else None
        inode = self._inode_now(change["path"])
        if not (index and inode) or inode == inode_in(index, origin):
            return False
        earlier = [path for path in self._names.get(inode & INODE_MASK, ()) if inode_in(index, path) == inode]
        return bool(earlier) and named.isdisjoint(earlier) and not any(map(self._inode_now, earlier))

    def of_the_rest(self, compared: dict[str, Transition]) -> dict[str, Transition]:
        """Where events are missing, only the disk can tell what changed."""
        earlier = {root: index for root in self._snapshot.digests if (index := self._index(root))}
        differences = Scan(self._store, earlier, self._snapshot.closed).differences()
        return self._transitions(differences - compared.keys() - self._snapshot.closed, UNRECORDED)

    def unchanged_in_git(
        self, repositories: Repositories, compared: dict[str, Transition], differing: list[Transition]
    ) -> list[Transition]:
        """Of each changed repository: what `undo` must know to tell the session's work from another's."""
        changed = set(filter(None, (repositories.storing(each.path) for each in differing)))
        unchanged = {
            path: each._replace(doubt=None)
            for path, each in compared.items()
            if each.after and each.after.type == "file" and are_alike(each.before, each.after)
            if repositories.storing(path) in changed
        }
        listed = {each.path for each in differing} | unchanged.keys()
        return [*unchanged.values(), *(each for each in self._context(changed) if each.path not in listed)]

    def _context(self, repositories: set[str]) -> Iterator[Transition]:
        for repository in sorted(repositories):
            index = self._index(root) if (root := self._root_of(repository)) else None
            for path in context_of(repository, index.get(f"{repository}/worktrees", ())) if index else ():
                yield Transition(path, state := self._before(path), state)


def _corrected(change: NetChange, compared: dict[str, Transition]) -> NetChange | None:
    if not (transition := compared.get(change["path"])):
        return change
    before, after = transition.before, transition.after
    if change["change"] == "renamed":
        origin = compared.get(change["old_path"])
        if after and after.sha256 and origin and origin.before and origin.before.sha256:
            return change | {"modified": not origin.before.has_content_of(after)}
        return change
    if not (before and after and before.sha256 and after.sha256):
        return change
    if before.is_like(after):
        return change if change["change"] == "metadata" else None
    if change["change"] == "deleted":
        return change
    if before.has_content_of(after):
        return change | {"change": "metadata", "attributes": change.get("attributes", ["mode"])}
    modified = change | {"change": "modified"}
    modified.pop("attributes", None)
    return modified
