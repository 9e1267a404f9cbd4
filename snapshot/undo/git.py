"""Tells whether anyone but the session has worked in a repository. That work may rest on the session's."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from fumehood.observer.receipt.file_states import FileState, Transition, are_alike
from fumehood.snapshot.capture import LeftOutError, read_content
from fumehood.snapshot.repositories import Repositories, staged_in
from fumehood.snapshot.store import Store

# Editors fetch in the background, and nothing rests on this file.
FETCHED = "FETCH_HEAD"


class Span(NamedTuple):
    started_ns: int
    ended_ns: int


def stages_the_same(store: Store, transition: Transition) -> bool:
    """Whether it is an index that lists what it did at the session's end, or at its start."""
    if os.path.basename(transition.path) == "index":
        with suppress(LeftOutError):
            now = staged_in(read_content(transition.path, 0)[0])
            recorded = (store.read(state.sha256) for state in transition[1:] if state and state.sha256)
            return now is not None and any(each and staged_in(each) == now for each in recorded)
    return False


class OtherWork:
    def __init__(
        self, store: Store, known: dict[str, Transition], repositories: Repositories, span: Span, draft: str
    ) -> None:
        self._store, self._known, self._repositories, self._span = store, known, repositories, span
        self._ignored = (FETCHED, draft)

    def is_in(self, repository: str, state_now: Callable[[Transition], FileState | None]) -> bool:
        paths = (
            f"{holder}/{name}"
            for holder, _, names in os.walk(repository)
            for name in names
            if name not in self._ignored
        )
        return any(
            self._differs(known, state_now(known)) if (known := self._known.get(path)) else self._is_new(path)
            for path in filter(self._repositories.storing, paths)
        )

    def _differs(self, known: Transition, now: FileState | None) -> bool:
        is_recorded = are_alike(known.after, now) or are_alike(known.before, now)
        return not (is_recorded or stages_the_same(self._store, known))

    def _is_new(self, path: str) -> bool:
        """A local clone by the session moves the ctime of the objects that it links to."""
        with suppress(OSError):
            status = os.lstat(path)
            return status.st_mtime_ns > self._span.started_ns or status.st_ctime_ns > self._span.ended_ns
        return True
