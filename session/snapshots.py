"""A session's use of the snapshot stores. Within one, all is done with the file rights of its owner."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.linux.identity import Identity, file_rights_of, named_user
from fumehood.linux.mount_table import MountTable
from fumehood.observer.receipt.file_states import Transition
from fumehood.observer.receipt.net_changes import NetChanges
from fumehood.observer.receipt.touched import Touched
from fumehood.policy.rules import Rules
from fumehood.protocol.plan import SessionPlan, SnapshotPlan
from fumehood.snapshot.compare import compare_contents
from fumehood.snapshot.scan import Scan, Snapshot
from fumehood.snapshot.store import PARTS, Store
from fumehood.snapshot.sweep import Usage, in_use, sweep
from fumehood.state.folder import StateFolder

_NAMED = 3

# Is given the sizes of the files to copy, and gives a function to call with each when it is done.
Progress = Callable[[list[int]], AbstractContextManager[Callable[[int], object]]]


def _closed_paths(plan: SessionPlan) -> frozenset[str]:
    """What the session cannot reach, and other worktrees that lie inside its bare repository."""
    rules, policy = Rules(plan.policy), plan.policy
    closed = {rule.path for rule in rules.all if rule.hides and not rule.glob} | {*policy.kernel_folders}
    hiding = {rule.name for rule in rules.all if rule.hides}
    closed |= {path for path, name in plan.matches.items() if name in hiding}
    for folder in policy.git_folders:
        with suppress(OSError):
            inner = (f"{folder}/{name}" for name in os.listdir(folder))
            closed |= {each for each in inner if os.path.isfile(f"{each}/.git")} - {*policy.roots}
    return frozenset(closed)


def take_snapshot(
    state: StateFolder,
    session: str,
    plan: SessionPlan,
    owner: Identity,
    progress: Progress,
    count: Callable[[int], None],
) -> SnapshotPlan:
    """Of the roots, and of the git folders that a worktree or a submodule keeps elsewhere.

    `count` tells root of the bytes that were added, and has it make the store's folder.
    """
    store, policy = Store(state.store(owner.uid)), plan.policy
    count(0)
    try:
        with file_rights_of(owner):
            for part in PARTS:
                os.makedirs(f"{store.folder}/{part}", 0o700, exist_ok=True)
        with in_use(store):
            with file_rights_of(owner):
                scan = Scan.for_session(
                    store, session, (*policy.roots, *policy.git_folders), _closed_paths(plan)
                )
            mounts = MountTable.read()
            try:
                with progress(scan.sizes_to_copy()) as advance, file_rights_of(owner):
                    snapshot = scan.copy(session, mounts, advance)
            finally:
                count(store.bytes_added)
        return SnapshotPlan(snapshot.digests, tuple(sorted(snapshot.closed)), snapshot.facts)
    except OSError as error:
        raise FumehoodError(
            f"the snapshot cannot be kept in {state.snapshots}: {error.strerror}",
            "Make room with `fumehood prune`, or choose a --state-dir that the session's user can reach.",
        ) from None


def gaps_of(snapshot: SnapshotPlan) -> Iterator[Gap]:
    if count := snapshot.facts["left_out_count"]:
        named = ", ".join(
            f"{each['path']} ({each['reason']})" for each in snapshot.facts["left_out"][:_NAMED]
        )
        more = f" and {count - _NAMED:,} more" if count > _NAMED else ""
        yield Gap("snapshot-partial", f"the snapshot left out {named}{more}")


class SnapshotComparer:
    """For the supervisor, which has the owner's file rights."""

    def __init__(self, store: str, session: str, taken: SnapshotPlan, roots: tuple[str, ...]) -> None:
        self.store, self._roots = Store(store), roots
        self._snapshot = Snapshot(store, session, taken.digests, frozenset(taken.closed), taken.facts)

    def compare(
        self, touched: Touched, rule_for: Callable[[str], str], *, has_holes: bool
    ) -> tuple[NetChanges, list[Transition]]:
        return compare_contents(
            self.store, self._snapshot, self._roots, touched, rule_for, has_holes=has_holes
        )


def _stores(state: StateFolder) -> Iterator[tuple[Store, Identity]]:
    """Root has them all."""
    with suppress(FileNotFoundError):
        for name in filter(str.isdecimal, os.listdir(state.snapshots)):
            if os.geteuid() in (0, int(name)):
                yield Store(state.store(int(name))), named_user(name)


def usage_of_stores(state: StateFolder) -> list[Usage]:
    usages = []
    for store, owner in _stores(state):
        with file_rights_of(owner):
            usages.append(Usage(store))
    return usages


def sweep_stores(state: StateFolder, removed: set[str]) -> dict[int, int]:
    """Returns the bytes that stay, by uid. A store that is in use, or that its owner has broken, waits."""

    def is_gone(session: str) -> bool:
        return not state.is_uncleared(session) and not os.path.lexists(state.record(session))

    sizes = {}
    for store, owner in _stores(state):
        with suppress(OSError), file_rights_of(owner):
            if (size := sweep(store, is_gone, removed)) is not None:
                sizes[owner.uid] = size
    return sizes
