"""Holds a live session's changes against its snapshot. It stores nothing, and changes no mode.

Call it with the file rights of the session's owner.
"""

import os
from collections.abc import Iterable

from fumehood.base.paths import is_within
from fumehood.observer.receipt.file_states import FileState, Transition, are_alike
from fumehood.snapshot.capture import LeftOutError, read_content
from fumehood.snapshot.index import parse_index, state_in
from fumehood.snapshot.store import MAX_INDEX, Store, digest_of, read_file
from fumehood.snapshot.tree import Tree

_MOST_BYTES = 512 << 20
_GONE = FileState("unknown", left_out="the snapshot is gone from the store; has the session just ended?")


class LiveContents:
    """Keeps what it has read, since the files may change at any moment."""

    def __init__(self, store: Store) -> None:
        self._store, self._room = store, _MOST_BYTES
        self._now: dict[str, bytes] = {}

    def __call__(self, digest: str) -> bytes | None:
        return self._now[digest] if digest in self._now else self._store.read(digest)

    def _keep(self, name: str, status: os.stat_result, folder: int) -> str:
        if status.st_size > self._room:
            raise LeftOutError(f"past the {_MOST_BYTES >> 20} MiB that a live session's diff reads")
        data = read_content(name, status.st_mode, folder).data
        self._room -= len(data)
        self._now[digest := digest_of(data)] = data
        return digest

    def transitions(self, session: str, roots: list[str], paths: Iterable[str]) -> list[Transition]:
        # With no roots of its own, it unlocks nothing.
        tree, found = Tree((), self._store.journal_of(session)), dict[str, Transition]()
        hold, paths = self._store.held_by(session), sorted(paths)
        for root in hold.roots if hold else roots:
            inside = [path for path in paths if is_within(path, root) and "/.git/" not in path[len(root) :]]
            if inside and any(is_within(each, root) for each in roots):
                index = parse_index(read_file(self._store.index_of(root, session), MAX_INDEX))
                for path in inside:
                    before = state_in(index, path) if index else _GONE
                    found[path] = Transition(path, before, tree.state(path, self._keep))
        tree.let_go()
        return [each for each in found.values() if not are_alike(each.before, each.after)]
