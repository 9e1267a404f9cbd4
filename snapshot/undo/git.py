"""Tells whether anyone but the session has worked in a repository. That work may rest on the session's."""

import os
from contextlib import suppress

from fumehood.observer.receipt.file_states import Transition
from fumehood.snapshot.repositories import Repositories, staged_in
from fumehood.snapshot.undo.step import Span, is_still
from fumehood.snapshot.undo.workspace import Workspace

# Editors fetch in the background, and nothing rests on this file.
FETCHED = "FETCH_HEAD"


def stages_the_same(workspace: Workspace, transition: Transition) -> bool:
    """Whether it is an index that lists what it did at the session's end, or at its start."""
    if os.path.basename(transition.path) != "index":
        return False
    now = staged_in(workspace.read(transition.path) or b"")
    recorded = (workspace.store.read(state.sha256) for state in transition.states if state.sha256)
    return now is not None and any(each and staged_in(each) == now for each in recorded)


class OtherWork:
    def __init__(
        self,
        workspace: Workspace,
        known: dict[str, Transition],
        repositories: Repositories,
        span: Span,
        draft: str,
    ) -> None:
        self._workspace, self._known, self._repositories, self._span = workspace, known, repositories, span
        self._ignored = (FETCHED, draft)

    def is_in(self, repository: str) -> bool:
        paths = (
            f"{holder}/{name}"
            for holder, _, names in os.walk(repository)
            for name in names
            if name not in self._ignored
        )
        return any(
            self._differs(known) if (known := self._known.get(path)) else self.is_new(path, repository)
            for path in paths
            if self._repositories.storing(path) == repository
        )

    def _differs(self, known: Transition) -> bool:
        now = self._workspace.state(known.path, known)
        is_recorded = is_still(known.after, now) or is_still(known.before, now)
        return not (is_recorded or stages_the_same(self._workspace, known))

    def is_new(self, path: str, repository: str) -> bool:
        """For a file that the session did not change. A local clone moves the ctime of each object."""
        with suppress(OSError):
            status = os.lstat(path)
            is_object = path.startswith(f"{repository}/objects/")
            return status.st_mtime_ns > self._span.started_ns or (
                not is_object and status.st_ctime_ns > self._span.ended_ns
            )
        return True
