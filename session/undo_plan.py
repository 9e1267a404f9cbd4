"""Decides what `undo` does with each path. It changes nothing, and needs the file rights of the owner."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.paths import ancestors, parent
from fumehood.observer.snapshot.capture import LeftOutError, read_content
from fumehood.observer.snapshot.states import FileState, Transition, are_alike
from fumehood.observer.snapshot.store import Store, digest_of
from fumehood.observer.snapshot.tree import state_on_disk

CHANGED_SINCE = "it has changed since"
# What git obeys, as against what it stores. These are taken back one by one.
_GIT_SETTINGS = ("hooks", "config", "info")


class Step(NamedTuple):
    transition: Transition
    now: FileState | None
    obstacle: str | None = None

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


def _state_now(path: str, recorded: FileState | None) -> FileState | None:
    def digest(name: str, status: os.stat_result, folder: int) -> str:
        if recorded and recorded.stamp:
            raise LeftOutError("compared by its times")
        return digest_of(read_content(name, status.st_mode, folder)[0])

    return state_on_disk(path, digest)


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


def _repository_of(path: str) -> str | None:
    top, found, rest = path.partition("/.git/")
    return f"{top}/.git" if found and rest.partition("/")[0] not in _GIT_SETTINGS else None


class Planner:
    def __init__(self, session: str, store: Store, transitions: list[Transition], ended_ns: int) -> None:
        self._draft, self._store, self._ended_ns = draft_name(session), store, ended_ns
        self._all = {each.path: each for each in transitions}
        self._has_moved_on: dict[str, bool] = {}

    def plan(self, paths: set[str], renames: dict[str, str]) -> list[Step]:
        """In the order of their paths, without those that are as they were. `renames` maps new to old."""
        steps = {path: step for path in sorted(paths) if (step := self._step(self._all[path]))}
        for new, old in renames.items():
            # The new name may hold the only copy.
            if new in steps and old in steps and steps[old].obstacle and not steps[new].obstacle:
                steps[new] = steps[new]._replace(
                    obstacle=f"it was renamed from {old}, which cannot be restored"
                )
        for path in reversed(steps):
            if not steps[path].obstacle and self._stays_filled(steps[path], steps):
                steps[path] = steps[path]._replace(obstacle="it holds files that stay")
        for path, step in steps.items():
            if not step.obstacle and step.transition.before and not self._will_be_folder(parent(path), steps):
                steps[path] = step._replace(obstacle="its folder is gone, or is a symlink now")
        return list(steps.values())

    def _step(self, transition: Transition) -> Step | None:
        path, before, after = transition
        now = _state_now(path, after)
        if are_alike(before, now) or (after and after.stamp and are_alike(before, _state_now(path, None))):
            return None
        return Step(transition, now, self._obstacle(transition, now))

    def _obstacle(self, transition: Transition, now: FileState | None) -> str | None:
        path, before, after = transition
        if before and before.left_out and before.type != "folder":
            return f"the snapshot left it out: {before.left_out}"
        if before and before.type == "other":
            return "a socket or a device cannot be made again"
        if any(state and state.type == "unknown" for state in (after, now)):
            return "its folder cannot be read"
        if repository := _repository_of(path):
            if self._is_in_new_use(repository):
                return "git has worked there since, and may need it"
            # `git status` rewrites the index, and changes nothing by that.
            is_as_left = os.path.basename(path) == "index" or _is_as_left(transition, now)
        else:
            is_as_left = _is_as_left(transition, now)
        if not is_as_left:
            return CHANGED_SINCE
        if before and before.sha256 and self._store.read(before.sha256) is None:
            return "its earlier content is gone from the store, or damaged"
        return None

    def _is_in_new_use(self, repository: str) -> bool:
        """A later commit may rest on the session's objects, so a repository goes back whole or not at all."""
        if repository not in self._has_moved_on:
            self._has_moved_on[repository] = any(map(self._is_new_work, _files_in(repository)))
        return self._has_moved_on[repository]

    def _is_new_work(self, path: str) -> bool:
        if os.path.basename(path) in ("index", "FETCH_HEAD", self._draft) or not _repository_of(path):
            return False
        if known := self._all.get(path):
            now = _state_now(path, known.after)
            return not (are_alike(known.after, now) or are_alike(known.before, now))
        with suppress(OSError):
            return os.lstat(path).st_ctime_ns > self._ended_ns
        return True

    def _stays_filled(self, step: Step, steps: dict[str, Step]) -> bool:
        if not (step.clears and step.now and step.now.type == "folder"):
            return False
        try:
            inner = [
                steps.get(f"{step.path}/{name}") for name in os.listdir(step.path) if name != self._draft
            ]
        except OSError:
            return False
        return any(each is None or each.obstacle or each.transition.before for each in inner)

    def _will_be_folder(self, path: str, steps: dict[str, Step]) -> bool:
        step = steps.get(path)
        state = step.transition.before if step and not step.obstacle else _state_now(path, None)
        return state is not None and state.type == "folder"


def _files_in(folder: str) -> Iterator[str]:
    return (f"{holder}/{name}" for holder, _, names in os.walk(folder) for name in names)


def chosen_paths(transitions: list[Transition], renames: dict[str, str], wanted: list[str]) -> set[str]:
    """Those at or beneath `wanted`, with the other name of each rename and the folders that they need."""
    known = {each.path: each for each in transitions}
    paths = {path for path in known if not wanted or not set(wanted).isdisjoint((path, *ancestors(path)))}
    paths |= {
        name for pair in renames.items() if not paths.isdisjoint(pair) for name in pair if name in known
    }
    above = {folder for path in paths for folder in ancestors(path) if folder in known}
    return paths | {
        folder for folder in above if not ((after := known[folder].after) and after.type == "folder")
    }
