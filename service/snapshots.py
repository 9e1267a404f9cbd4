"""Root's side of the snapshot stores. Within one, all is done with the file rights of its owner."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.enforce.backend import SandboxContext
from fumehood.linux.identity import Identity, file_rights_of, named_user
from fumehood.observer.receipt.file_states import Transition
from fumehood.snapshot.compare import compare_contents
from fumehood.snapshot.scan import Scan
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


class SessionSnapshot:
    """Making one takes it."""

    def __init__(self, state: StateFolder, session: str, sandbox: SandboxContext, progress: Progress) -> None:
        rules, self._owner, self._state, self._session = sandbox.rules, sandbox.owner, state, session
        closed = {rule.path for rule in rules.all if rule.hides and not rule.glob} | {
            *rules.policy.kernel_folders
        }
        closed |= {path for path, rule in sandbox.matches.paths.items() if rule.hides}
        try:
            store = _prepare(state, self._owner)
            with in_use(store):
                with file_rights_of(self._owner):
                    scan = Scan(store, rules.policy.roots, closed)
                try:
                    with progress(scan.sizes_to_copy()) as advance, file_rights_of(self._owner):
                        self._snapshot = scan.copy(session, advance)
                finally:
                    self._count(store)
        except OSError as error:
            raise FumehoodError(
                f"the snapshot cannot be kept in {state.snapshots}: {error.strerror}",
                "Make room with `fumehood prune`, or choose a --state-dir that the session's user can reach.",
            ) from None
        self.facts = self._snapshot.facts

    def _count(self, store: Store) -> None:
        with suppress(OSError):
            if store.bytes_added:
                self._state.counters.note_store(self._owner.uid, store.bytes_added, is_total=False)

    def gaps(self) -> Iterator[Gap]:
        if count := self.facts["left_out_count"]:
            named = ", ".join(
                f"{each['path']} ({each['reason']})" for each in self.facts["left_out"][:_NAMED]
            )
            more = f" and {count - _NAMED:,} more" if count > _NAMED else ""
            yield Gap("snapshot-partial", f"the snapshot left out {named}{more}")

    def compare(self, changes: list[NetChange]) -> tuple[list[NetChange], list[Transition]]:
        """The changes as their contents show them, and each path's state before and after."""
        store = Store(self._snapshot.store)
        with file_rights_of(self._owner):
            changes, transitions = compare_contents(store, self._snapshot, self._session, changes)
        self._count(store)
        return changes, transitions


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
