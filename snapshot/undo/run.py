"""Runs an undo or a redo. Whatever either overwrites or removes is first in the store, and on the disk."""

import fcntl
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TypedDict

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import lineage
from fumehood.observer.receipt.file_states import Transition
from fumehood.snapshot.capture import LeftOutError
from fumehood.snapshot.history import History
from fumehood.snapshot.repositories import context_of
from fumehood.snapshot.store import Store
from fumehood.snapshot.sweep import in_use
from fumehood.snapshot.tree import Tree
from fumehood.snapshot.undo.apply import Undoer
from fumehood.snapshot.undo.objects import pruned_since
from fumehood.snapshot.undo.plan import Planner
from fumehood.snapshot.undo.step import Span, Step, UndoRequest
from fumehood.snapshot.undo.workspace import Workspace


class Outcome(TypedDict):
    path: str
    action: str  # restored, removed or skipped
    reason: str | None  # why it was skipped


def _outcomes(steps: list[Step], relocked: Iterable[str]) -> list[Outcome]:
    mended = sorted(set(relocked) - {step.path for step in steps})
    outcomes: list[Outcome] = [{"path": path, "action": "restored", "reason": None} for path in mended]
    for step in steps:
        action = "skipped" if step.obstacle else "restored" if step.transition.before else "removed"
        outcomes.append({"path": step.path, "action": action, "reason": step.obstacle})
    return outcomes


@contextmanager
def _workspace(request: UndoRequest, store: Store) -> Iterator[Workspace]:
    """One run at a time in a store, since two could each undo what the other has just saved."""
    lock = os.open(f"{store.folder}/holds", os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        tree = Tree((*request.roots, *request.git_folders), store.journal_of(request.session))
        with in_use(store), closing(tree):
            yield Workspace(store, tree)
    finally:
        os.close(lock)


def _save(history: History, store: Store, session: str) -> None:
    try:
        history.save(store, session)
    except OSError as error:
        raise FumehoodError(
            f"what is to go cannot be saved in {store.folder}: {error.strerror}",
            "Make room there, for example with `fumehood prune`, and run this again.",
        ) from None


def _tidy(request: UndoRequest, history: History, workspace: Workspace) -> list[str]:
    """After an interrupted run. Returns the paths whose modes it had left lifted."""
    relocked = workspace.tree.relock()
    if history.is_interrupted:
        Undoer(request.session, workspace).remove_drafts(history.transitions)
    return relocked


def _with_saved_contents(request: UndoRequest, history: History) -> list[Transition]:
    """A large file is known by its times, until an undo has saved it and a redo has made it anew."""
    return [
        each._replace(after=saved.before)
        if each.after and each.after.stamp and (saved := history.transitions.get(each.path)) and saved.before
        else each
        for each in request.transitions
    ]


def _context(steps: list[Step], workspace: Workspace) -> Iterator[Transition]:
    for repository in set(filter(None, (step.repository for step in steps))):
        for path in context_of(repository, workspace.tree.names(f"{repository}/worktrees")):
            with suppress(LeftOutError):
                state = (now := workspace.state(path)) and workspace.save(path, now)
                yield Transition(path, state, state)


def _extended(history: History, due: list[Step], workspace: Workspace) -> History:
    earlier = {} if history.is_redone else history.transitions
    transitions = {each.path: each for each in _context(due, workspace)} | earlier
    for step in due:
        # Halfway through an interrupted undo, a path may be empty or hold an unfinished folder.
        is_halfway = step.path in earlier and not (step.now and step.now.sha256)
        found = earlier[step.path].before if is_halfway else step.now
        transitions[step.path] = Transition(step.path, found, step.transition.before)
    now = time.time_ns()
    return History(transitions, history.started_ns if earlier else now, now, is_interrupted=True)


def undo(request: UndoRequest, store: Store, *, dry_run: bool) -> list[Outcome]:
    with _workspace(request, store) as workspace:
        history = History.load(store, request.session)
        relocked = [] if dry_run else _tidy(request, history, workspace)
        request = request._replace(
            transitions=_with_saved_contents(request, history), is_resumed=history.is_interrupted
        )
        steps = Planner(request, workspace).plan(saves=not dry_run)
        if not dry_run and (due := [step for step in steps if not step.obstacle]):
            _save(history := _extended(history, due, workspace), store, request.session)
            steps = Undoer(request.session, workspace).carry_out(steps)
        if not dry_run and history.is_interrupted:
            _save(history._replace(ended_ns=time.time_ns(), is_interrupted=False), store, request.session)
    return _outcomes(steps, relocked)


def redo(request: UndoRequest, store: Store, *, dry_run: bool) -> list[Outcome]:
    """`request` is that of the undo."""
    with _workspace(request, store) as workspace:
        history = History.load(store, request.session)
        relocked = [] if dry_run else _tidy(request, history, workspace)
        covered = {*request.roots, *request.git_folders}
        undone = [] if history.is_redone else list(history.transitions.values())
        undone += pruned_since(request.transitions, history.transitions, workspace) if undone else ()
        request = request._replace(
            span=Span(history.started_ns, history.ended_ns),
            transitions=[each for each in undone if not covered.isdisjoint(lineage(each.path))],
            renames={},
            gone_outside={},
            is_resumed=history.is_interrupted,
        )
        steps = Planner(request, workspace).plan(saves=not dry_run)
        if not dry_run and request.transitions:
            _save(history._replace(is_interrupted=True), store, request.session)
            steps = Undoer(request.session, workspace).carry_out(steps)
            is_whole = not request.wanted and not any(step.obstacle for step in steps)
            _save(history._replace(is_interrupted=False, is_redone=is_whole), store, request.session)
    return _outcomes(steps, relocked)
