"""Decides what `undo` does with each path. It needs the file rights of the owner."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from fumehood.base.paths import ancestors, parent
from fumehood.observer.receipt.file_states import FileState, Transition, are_alike
from fumehood.snapshot.capture import LeftOutError, read_content
from fumehood.snapshot.repositories import Repositories
from fumehood.snapshot.store import Store, digest_of
from fumehood.snapshot.tree import LIST, Tree, path_to
from fumehood.snapshot.undo.git import FETCHED, OtherWork, Span, stages_the_same
from fumehood.snapshot.undo.only_copies import OnlyCopies

CHANGED_SINCE = "it has changed since"


class Step(NamedTuple):
    transition: Transition
    now: FileState | None
    obstacle: str | None = None
    repository: str | None = None  # with which it goes back, or stays
    is_lost: bool = False  # its earlier content is nowhere

    @property
    def path(self) -> str:
        return self.transition.path

    @property
    def clears(self) -> bool:
        """Whether what is there must go first. A rename replaces all but a folder."""
        before, now = self.transition.before, self.now
        return now is not None and (before is None or (before.type == "folder") != (now.type == "folder"))


def draft_name(session: str) -> str:
    return f".fumehood-undo-{session}"


def _is_as_left(transition: Transition, now: FileState | None) -> bool:
    """Or halfway back, where an earlier undo was interrupted."""
    before, after = transition[1:]
    if now is None:
        return after is None or (before is not None and (before.type == "folder") != (after.type == "folder"))
    if now.type == "folder":
        return any(
            each and each.type == "folder" and each.mode | 0o700 == now.mode | 0o700
            for each in (before, after)
        )
    return after is not None and after.is_like(now)


class UndoRequest(NamedTuple):
    session: str
    roots: list[str]
    span: Span
    transitions: list[Transition]
    renames: dict[str, str]  # from new names to old
    gone_outside: dict[str, str]  # paths deleted outside the roots, by their last names
    wanted: list[str]  # everything, if empty


class Planner:
    def __init__(self, request: UndoRequest, store: Store, tree: Tree) -> None:
        self._request, self._store, self._tree = request, store, tree
        self._draft = draft_name(request.session)
        self._all = {each.path: each for each in request.transitions}
        self._repositories = Repositories(self._all)
        self._copies = OnlyCopies(store, request.wanted, request.roots)
        self._steps: dict[str, Step] = {}

    def plan(self) -> list[Step]:
        """In the order of their paths, without those that are as they were."""
        every = [step for path in sorted(self._all) if (step := self._step(self._all[path]))]
        self._copies.note_losses(
            [step.transition for step in every if self._may_be_anywhere(step)], self._all.values()
        )
        chosen = self._chosen()
        self._steps = {step.path: step for step in every if step.path in chosen}
        self._skip(self._in_use_by_others())
        self._skip(self._only_copies())
        # One obstacle may bring on others.
        rules = (self._last_holders, self._filled, self._homeless, self._rest_of_repositories, self._configs)
        while sum(self._skip(rule()) for rule in rules):
            pass
        return list(self._steps.values())

    def _skip(self, obstacles: Iterator[tuple[Step, str]]) -> int:
        count = 0
        for step, obstacle in obstacles:
            self._steps[step.path] = step._replace(obstacle=obstacle)
            count += 1
        return count

    def _open_steps(self) -> list[Step]:
        return [step for step in self._steps.values() if not step.obstacle]

    def _chosen(self) -> set[str]:
        """What is wanted, with the other name of each rename, whole repositories, and the folders needed."""
        known, wanted, repositories = self._all, set(self._request.wanted), self._repositories
        paths = {path for path in known if not wanted or not wanted.isdisjoint((path, *ancestors(path)))}
        count = 0
        while count < (count := len(paths)):
            pairs = (pair for pair in self._request.renames.items() if not paths.isdisjoint(pair))
            paths |= {name for pair in pairs for name in pair if name in known}
            touched = set(map(repositories.storing, paths)) - {None}
            paths |= {path for path in known if repositories.around(path) in touched}
        above = {folder for path in paths for folder in ancestors(path) if folder in known}
        return paths | {
            folder for folder in above if not ((after := known[folder].after) and after.type == "folder")
        }

    def _state_now(self, path: str, recorded: FileState | None = None) -> FileState | None:
        def digest(name: str, status: os.stat_result, folder: int) -> str:
            if recorded and recorded.stamp:
                raise LeftOutError("compared by its times")
            return digest_of(read_content(name, status.st_mode, folder)[0])

        return self._tree.state(path, digest)

    def _step(self, transition: Transition) -> Step | None:
        path, before, after = transition
        if are_alike(before, after):
            return None
        now = self._state_now(path, after)
        if are_alike(before, now) or (after and after.stamp and are_alike(before, self._state_now(path))):
            return None
        step = Step(transition, now, repository=self._repositories.storing(path))
        if loss := self._loss(before):
            return step._replace(obstacle=loss, is_lost=True)
        return step._replace(obstacle=self._obstacle(step))

    def _loss(self, before: FileState | None) -> str | None:
        if before and before.left_out and before.type != "folder":
            return f"the snapshot left it out: {before.left_out}"
        if before and before.sha256 and self._store.read(before.sha256) is None:
            return "its earlier content is gone from the store, or damaged"
        return None

    def _obstacle(self, step: Step) -> str | None:
        (_, before, after), now = step.transition, step.now
        if before and before.type == "other":
            return "a socket or a device cannot be made again"
        if now and now.type == "unknown":
            return "its folder cannot be read"
        if after and after.type == "unknown":
            return "its folder could not be read when the session ended"
        if _is_as_left(step.transition, now):
            return None
        return None if step.repository and stages_the_same(self._store, step.transition) else CHANGED_SINCE

    def _may_be_anywhere(self, step: Step) -> bool:
        """Git repacks within its own folder, which then stays whole."""
        return step.is_lost and not (step.repository and os.path.lexists(f"{step.repository}/HEAD"))

    def _in_use_by_others(self) -> Iterator[tuple[Step, str]]:
        work = OtherWork(self._store, self._all, self._repositories, self._request.span, self._draft)
        in_use = {
            repository
            for repository in {step.repository for step in self._steps.values()}
            if repository and work.is_in(repository, lambda each: self._state_now(each.path, each.after))
        }
        for step in list(self._steps.values()):
            if step.repository in in_use:
                yield step, "git has worked there since the session began, and may need it"

    def _only_copies(self) -> Iterator[tuple[Step, str]]:
        for step in self._open_steps():
            path, before, after = step.transition
            if not (after and step.now) or (before and before.has_content_of(after)):
                continue
            # A planted hook must go, whatever else was lost.
            if after.sha256 and not step.repository and self._repositories.around(path):
                continue
            if obstacle := self._copies.obstacle(path, after):
                yield step, obstacle

    def _last_holders(self) -> Iterator[tuple[Step, str]]:
        """The new names of contents that do not return to their old ones."""
        skipped = [step.transition for step in self._steps.values() if step.obstacle]
        origins = {
            before.sha256: path
            for path, before, after in skipped
            if before and before.sha256 and before.size and not (after and before.has_content_of(after))
        }
        for step in self._open_steps():
            old = self._request.renames.get(step.path)
            if old in self._steps and self._steps[old].obstacle:
                yield step, f"it was renamed from {old}, which cannot be restored"
            elif self._copies.is_named(step.path) or not step.now:
                continue
            elif source := self._source_outside(step):
                yield step, f"it may have been moved in from {source}; name it to undo it anyway"
            elif step.now.sha256 in origins and not self._repositories.around(step.path):
                yield step, f"it holds what was in {origins[step.now.sha256]}; name it to undo it anyway"

    def _source_outside(self, step: Step) -> str | None:
        """Between mounts, a move is a copy and a deletion."""
        old = self._request.renames.get(step.path)
        if old and set(self._request.roots).isdisjoint(ancestors(old)):
            return old
        is_work = step.now and step.now.size and not self._repositories.around(step.path)
        return self._request.gone_outside.get(os.path.basename(step.path)) if is_work else None

    def _filled(self) -> Iterator[tuple[Step, str]]:
        for step in reversed(self._open_steps()):
            if step.clears and step.now and step.now.type == "folder":
                try:
                    with self._tree.folder(step.path, LIST) as folder:
                        names = os.listdir(path_to(folder))
                except OSError:
                    continue
                inner = (self._steps.get(f"{step.path}/{name}") for name in names if name != self._draft)
                if any(each is None or each.obstacle or each.transition.before for each in inner):
                    yield step, "it holds files that stay"

    def _homeless(self) -> Iterator[tuple[Step, str]]:
        for step in self._open_steps():
            if step.transition.before:
                holder = self._steps.get(path := parent(step.path))
                state = holder.transition.before if holder and not holder.obstacle else self._state_now(path)
                if state is None or state.type != "folder":
                    yield step, "its folder is gone, or is a symlink now"

    def _staying_repositories(self) -> dict[str, str]:
        """Each with a path that holds it back."""
        return {
            step.repository: step.path
            for step in sorted(self._steps.values(), key=lambda step: step.is_lost)
            if step.repository and step.obstacle and os.path.basename(step.path) != FETCHED
        }

    def _rest_of_repositories(self) -> Iterator[tuple[Step, str]]:
        staying = self._staying_repositories()
        for step in self._open_steps():
            if cause := staying.get(step.repository or ""):
                yield step, f"a repository goes back whole or not at all, and {cause} cannot"

    def _configs(self) -> Iterator[tuple[Step, str]]:
        going = {step.repository for step in self._open_steps()} - set(self._staying_repositories())
        for step in self._open_steps():
            repository = self._repositories.around(step.path)
            if step.path == f"{repository}/config" and not step.transition.before and repository not in going:
                yield step, "the repository stays and needs it; the session wrote it, so read it"
