"""Root's side of the snapshot stores. Within one, all is done with the file rights of its owner."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.enforce.backend import SandboxContext
from fumehood.linux.identity import Identity, file_rights_of, named_user
from fumehood.observer.receipt.file_states import Transition
from fumehood.observer.receipt.touched import Touched
from fumehood.snapshot.compare import compare_contents
from fumehood.snapshot.scan import Scan, Snapshot
from fumehood.snapshot.store import PARTS, Store
from fumehood.snapshot.sweep import Usage, in_use, sweep
from fumehood.state.folder import StateFolder

if TYPE_CHECKING:
    from fumehood.observer.events import NetChange


_NAMED = 3

# Is given the sizes of the files to copy, and gives a function to call with each when it is done.
Progress = Callable[[list[int]], AbstractContextManager[Callable[[int], object]]]


def _prepare(state: StateFolder, owner: Identity) -> Store:
    store = Store(state.store(owner.uid))
    os.makedirs(state.snapshots, 0o755, exist_ok=True)
    os.makedirs(store.folder, 0o700, exist_ok=True)
    os.chown(store.folder, owner.uid, owner.gid, follow_symlinks=False)
    with file_rights_of(owner):
        for part in PARTS:
            os.makedirs(f"{store.folder}/{part}", 0o700, exist_ok=True)
    return store


def _count(state: StateFolder, owner: Identity, store: Store) -> None:
    with suppress(OSError):
        if store.bytes_added:
            state.counters.note_store(owner.uid, store.bytes_added, is_total=False)


def _closed_paths(sandbox: SandboxContext) -> frozenset[str]:
    """What the session cannot reach, and other worktrees that lie inside its bare repository."""
    rules, policy = sandbox.rules, sandbox.rules.policy
    closed = {rule.path for rule in rules.all if rule.hides and not rule.glob} | {*policy.kernel_folders}
    closed |= {path for path, rule in sandbox.matches.paths.items() if rule.hides}
    for folder in policy.git_folders:
        with suppress(OSError):
            inner = (f"{folder}/{name}" for name in os.listdir(folder))
            closed |= {each for each in inner if os.path.isfile(f"{each}/.git")} - {*policy.roots}
    return frozenset(closed)


def take_snapshot(state: StateFolder, session: str, sandbox: SandboxContext, progress: Progress) -> Snapshot:
    """Of the roots, and of the git folders that a worktree or a submodule keeps elsewhere."""
    owner, policy = sandbox.owner, sandbox.rules.policy
    try:
        store = _prepare(state, owner)
        with in_use(store):
            with file_rights_of(owner):
                scan = Scan.for_session(
                    store, session, (*policy.roots, *policy.git_folders), _closed_paths(sandbox)
                )
            try:
                with progress(scan.sizes_to_copy()) as advance, file_rights_of(owner):
                    return scan.copy(session, sandbox.mounts, advance)
            finally:
                _count(state, owner, store)
    except OSError as error:
        raise FumehoodError(
            f"the snapshot cannot be kept in {state.snapshots}: {error.strerror}",
            "Make room with `fumehood prune`, or choose a --state-dir that the session's user can reach.",
        ) from None


def gaps_of(snapshot: Snapshot) -> Iterator[Gap]:
    if count := snapshot.facts["left_out_count"]:
        named = ", ".join(
            f"{each['path']} ({each['reason']})" for each in snapshot.facts["left_out"][:_NAMED]
        )
        more = f" and {count - _NAMED:,} more" if count > _NAMED else ""
        yield Gap("snapshot-partial", f"the snapshot left out {named}{more}")


class SnapshotComparer(NamedTuple):
    state: StateFolder
    sandbox: SandboxContext
    snapshot: Snapshot

    def compare(
        self, touched: Touched, rule_for: Callable[[str], str], *, has_holes: bool
    ) -> tuple[list[NetChange], list[Transition]]:
        store, owner, roots = Store(self.snapshot.store), self.sandbox.owner, self.sandbox.rules.policy.roots
        try:
            with file_rights_of(owner):
                return compare_contents(store, self.snapshot, roots, touched, rule_for, has_holes=has_holes)
        finally:
            _count(self.state, owner, store)


def _stores(state: StateFolder) -> Iterator[tuple[Store, Identity]]:
    with suppress(FileNotFoundError):
        for name in filter(str.isdecimal, os.listdir(state.snapshots)):
            yield Store(state.store(int(name))), named_user(name)


def usage_of_stores(state: StateFolder) -> list[Usage]:
    usages = []
    for store, owner in _stores(state):
        with file_rights_of(owner):
            usages.append(Usage(store))
    return usages


def sweep_stores(state: StateFolder, removed: set[str]) -> set[str]:
    """Returns the folders swept. A store that is in use, or that its owner has broken, waits."""

    def is_gone(session: str) -> bool:
        return not state.is_uncleared(session) and not os.path.lexists(state.record(session))

    swept = set()
    for store, owner in _stores(state):
        with suppress(OSError):
            with file_rights_of(owner):
                size = sweep(store, is_gone, removed)
            if size is not None:
                swept.add(store.folder)
                state.counters.note_store(owner.uid, size, is_total=True)
    return swept
