"""Decides what `undo` does with each path. It needs the file rights of the owner."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from fumehood.base.paths import ancestors, lineage, parent
from fumehood.observer.receipt.file_states import OUTSIDE, FileState, Transition, are_alike
from fumehood.snapshot.capture import LeftOutError
from fumehood.snapshot.repositories import Repositories
from fumehood.snapshot.undo.git import FETCHED, OtherWork, stages_the_same
from fumehood.snapshot.undo.only_copies import OnlyCopies
from fumehood.snapshot.undo.refs import IN_USE, SharedRepository, is_essential
from fumehood.snapshot.undo.step import CHANGED_SINCE, WAY_OUT, Step, UndoRequest, draft_name, is_still
from fumehood.snapshot.undo.workspace import Workspace

_FROM_OUTSIDE = f"another program put it there while the session ran{WAY_OUT}"
_UNRECORDED = "the record does not say who changed it; name it, or a folder above it, to undo it anyway"


def _is_as_left(transition: Transition, now: FileState | None, *, is_resumed: bool) -> bool:
    """Or halfway back, where an earlier undo was interrupted."""
    _, before, after, _ = transition
    if now is None:
        return after is None or (before is not None and (before.type == "folder") != (after.type == "folder"))
    if now.type == "folder":
        modes = [each.mode | 0o700 for each in transition.states if each.type == "folder"]
        return now.mode | 0o700 in modes or (is_resumed and bool(modes))
    return after is not None and is_still(after, now)


class Planner:
    def __init__(self, request: UndoRequest, workspace: Workspace) -> None:
        self._request, self._workspace = request, workspace
        self._draft = draft_name(request.session)
        self._all = {each.path: each for each in request.transitions}
        self._repositories = Repositories(self._all, request.roots)
        self._shared: set[str] = set()  # repositories that go back in part
        every = [step for path in sorted(self._all) if (step := self._step(self._all[path]))]
        lost = [step.transition for step in every if self._may_be_anywhere(step)]
        self._copies = OnlyCopies(request.wanted, request.roots, lost, self._all.values())
        chosen = self._chosen() if request.wanted else self._all
        self._steps = {step.path: step for step in every if step.path in chosen}

    def plan(self, *, saves: bool) -> list[Step]:
        """Sorted by path, without those that are as they were. `saves` stores all that is to go."""
        self._skip(self._doubtful())
        self._plan_for_others_work()
        self._skip(self._only_copies())
        self._follow_obstacles()
        if saves and self._skip(self._unsaved()):
            self._follow_obstacles()
        return [step for step in self._in_order() if self._is_worth_telling(step)]

    def _follow_obstacles(self) -> None:
        """One obstacle may bring on others."""
        rules = (self._last_holders, self._filled, self._homeless, self._rest_of_repositories, self._configs)
        while sum(self._skip(rule()) for rule in rules):
            pass

    def _skip(self, obstacles: Iterator[tuple[Step, str]]) -> int:
        count = 0
        for step, obstacle in obstacles:
            self._steps[step.path] = step._replace(obstacle=obstacle)
            count += 1
        return count

    def _in_order(self) -> Iterator[Step]:
        return map(self._steps.__getitem__, sorted(self._steps))

    def _open_steps(self) -> list[Step]:
        return [step for step in self._in_order() if not step.obstacle]

    def _is_worth_telling(self, step: Step) -> bool:
        """Outside the roots, an object that stays in a repository is no more than a cache."""
        if not (step.obstacle and step.repository):
            return True
        return not set(self._request.roots).isdisjoint(lineage(step.path)) or is_essential(step)

    def _chosen(self) -> set[str]:
        """What is wanted, with the other name of each rename, whole repositories, and the folders needed."""
        known, wanted, repositories = self._all, set(self._request.wanted), self._repositories
        paths = {path for path in known if not wanted.isdisjoint(lineage(path))}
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

    def _step(self, transition: Transition) -> Step | None:
        path, before, after, _ = transition
        if are_alike(before, after):
            return None
        if after and after.stamp and are_alike(before, self._workspace.state(path)):
            return None
        if are_alike(before, now := self._workspace.state(path, transition)):
            return None
        step = Step(transition, now, None, self._repositories.storing(path))
        if loss := self._loss(before):
            return step._replace(obstacle=loss, is_lost=True)
        return step._replace(obstacle=obstacle) if (obstacle := self._obstacle(step)) else step

    def _loss(self, before: FileState | None) -> str | None:
        if before and before.left_out and before.type != "folder":
            return f"the snapshot left it out: {before.left_out}"
        if before and before.sha256 and not self._workspace.store.is_sound(before.sha256):
            return "its earlier content is gone from the store, or damaged"
        return None

    def _obstacle(self, step: Step) -> str | None:
        (_, before, after, _), now = step.transition, step.now
        if before and before.type == "other":
            return "a socket or a device cannot be made again"
        if now and now.type == "unknown":
            return "its folder cannot be read"
        if after and after.type == "unknown":
            return "its folder could not be read when the session ended"
        if _is_as_left(step.transition, now, is_resumed=self._request.is_resumed):
            return None
        return (
            None if step.repository and stages_the_same(self._workspace, step.transition) else CHANGED_SINCE
        )

    def _may_be_anywhere(self, step: Step) -> bool:
        """Git repacks within its own folder, which then stays whole."""
        return step.is_lost and not (step.repository and os.path.lexists(f"{step.repository}/HEAD"))

    def _doubtful(self) -> Iterator[tuple[Step, str]]:
        for step in self._open_steps():
            if step.transition.doubt == OUTSIDE and not self._copies.is_named(step.path):
                yield step, _FROM_OUTSIDE
            elif step.transition.doubt and not self._request.wanted:
                yield step, _UNRECORDED

    def _plan_for_others_work(self) -> None:
        others = OtherWork(self._workspace, self._all, self._repositories, self._request.span, self._draft)
        by_repository = defaultdict(list)
        for step in self._steps.values():
            if step.repository:
                by_repository[step.repository].append(step)
        for folder, steps in by_repository.items():
            has_changed = any(
                each.obstacle == CHANGED_SINCE and not each.path.endswith(FETCHED) for each in steps
            )
            if not (has_changed or others.is_in(folder)):
                continue
            shared = SharedRepository(folder, self._all, self._workspace, others)
            if (
                any(each.is_lost or each.obstacle == _UNRECORDED for each in steps)
                or not shared.can_go_back_in_part()
            ):
                self._skip((step, IN_USE) for step in steps if not step.is_lost)
                continue
            self._shared.add(folder)
            for step in steps:
                del self._steps[step.path]
            self._steps |= {step.path: step for step in shared.steps(steps)}

    def _only_copies(self) -> Iterator[tuple[Step, str]]:
        for step in self._open_steps() if self._copies.has_losses else ():
            path, before, after, _ = step.transition
            if not (after and step.now) or (before and before.has_content_of(after)):
                continue
            # A planted hook must go, whatever else was lost.
            if after.sha256 and not step.repository and self._repositories.around(path):
                continue
            if obstacle := self._copies.obstacle(path, after):
                yield step, obstacle

    def _unsaved(self) -> Iterator[tuple[Step, str]]:
        for step in self._open_steps():
            try:
                if step.content is not None:
                    self._workspace.store.put(step.content)
                if step.now and (saved := self._workspace.save(step.path, step.now)) is not step.now:
                    self._steps[step.path] = step._replace(now=saved)
            except LeftOutError as reason:
                yield step, f"it could not be saved first: {reason}"

    def _last_holders(self) -> Iterator[tuple[Step, str]]:
        """The new names of contents that do not return to their old ones."""
        skipped = [step.transition for step in self._steps.values() if step.obstacle]
        origins = {
            before.sha256: path
            for path, before, after, _ in skipped
            if before and before.sha256 and before.size and not (after and before.has_content_of(after))
        }
        has_sources = origins or self._request.renames or self._request.gone_outside
        for step in self._open_steps() if has_sources else ():
            old = self._request.renames.get(step.path)
            if step.repository in self._shared:
                continue
            if old in self._steps and self._steps[old].obstacle:
                yield step, f"it was renamed from {old}, which cannot be restored"
            elif self._copies.is_named(step.path) or not step.now:
                continue
            elif source := self._source_outside(step):
                yield step, f"it may have been moved in from {source}{WAY_OUT}"
            elif step.now.sha256 in origins and not self._repositories.around(step.path):
                yield step, f"it holds what was in {origins[step.now.sha256]}{WAY_OUT}"

    def _source_outside(self, step: Step) -> str | None:
        """Between mounts, a move is a copy and a deletion."""
        old = self._request.renames.get(step.path)
        if old and {*self._request.roots, *self._request.git_folders}.isdisjoint(ancestors(old)):
            return old
        is_work = step.now and step.now.size and not self._repositories.around(step.path)
        return self._request.gone_outside.get(os.path.basename(step.path)) if is_work else None

    def _filled(self) -> Iterator[tuple[Step, str]]:
        for step in reversed(self._open_steps()):
            if step.clears and step.now and step.now.type == "folder":
                names = self._workspace.tree.names(step.path)
                inner = (self._steps.get(f"{step.path}/{name}") for name in names if name != self._draft)
                if any(each is None or each.obstacle or each.transition.before for each in inner):
                    yield step, "it holds files that stay"

    def _homeless(self) -> Iterator[tuple[Step, str]]:
        state_of = cache(self._workspace.state)
        for step in self._open_steps():
            if step.transition.before:
                holder = self._steps.get(path := parent(step.path))
                state = holder.transition.before if holder and not holder.obstacle else state_of(path)
                if state is None or state.type != "folder":
                    yield step, "its folder is gone, or is a symlink now"

    def _staying_repositories(self) -> dict[str, str]:
        """Each with a path that holds it back."""
        held = (step for step in self._steps.values() if step.obstacle)
        return {
            step.repository: step.path
            for step in sorted(held, key=lambda step: step.is_lost)
            if step.repository and os.path.basename(step.path) != FETCHED
        }

    def _rest_of_repositories(self) -> Iterator[tuple[Step, str]]:
        staying = self._staying_repositories()
        for step in self._open_steps() if staying else ():
            if step.repository not in self._shared and (cause := staying.get(step.repository or "")):
                yield step, f"a repository goes back whole or not at all, and {cause} cannot"

    def _configs(self) -> Iterator[tuple[Step, str]]:
        steps = self._open_steps()
        going = {step.repository for step in steps} - set(self._staying_repositories())
        for step in (each for each in steps if each.path.endswith("/config")):
            repository = self._repositories.around(step.path)
            if step.path == f"{repository}/config" and not step.transition.before and repository not in going:
                yield step, "the repository stays and needs it; the session wrote it, so read it"
