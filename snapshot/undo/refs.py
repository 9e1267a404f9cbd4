"""Takes back a session's refs, one by one, in a repository where others have worked too.

No object is removed there, since their work may need it. Git itself is never run: it would obey the hooks and
the config that the session wrote.
"""

import os
import re
from collections.abc import Iterator
from typing import Literal

from fumehood.base.paths import ancestors, is_within
from fumehood.observer.receipt.file_states import FileState, Transition
from fumehood.snapshot.store import digest_of
from fumehood.snapshot.undo.git import OtherWork
from fumehood.snapshot.undo.objects import is_missing, loose_path
from fumehood.snapshot.undo.step import CHANGED_SINCE, Step
from fumehood.snapshot.undo.workspace import Workspace

IN_USE = "git has worked there since the session began, and may need it"
_OBJECT = re.compile(r"objects/(?:[0-9a-f]{2}(?:/[0-9a-f]+)?|pack/pack-[^/]+)")
_SYMBOLIC = b"ref: "
_Side = Literal["before", "after"]


def _packed(text: bytes | None) -> dict[str, bytes]:
    lines = (line.partition(b" ") for line in (text or b"").splitlines() if line[:1] not in b"#^")
    names = ((os.fsdecode(name), value) for value, _, name in lines)
    # A name becomes a path, and the session may have written this file.
    return {name: value for name, value in names if re.fullmatch(r"refs(?:/[^/.\0][^/\0]*)+", name)}


def _without(text: bytes, names: set[str]) -> bytes:
    """A line that begins with "^" belongs to the tag before it."""
    kept, is_dropped = [], False
    for line in text.splitlines(keepends=True):
        if not line.startswith(b"^"):
            is_dropped = os.fsdecode(line.rstrip(b"\n").partition(b" ")[2]) in names
        kept += [line] * (not is_dropped)
    return b"".join(kept)


def is_essential(step: Step) -> bool:
    """Whether a person would notice that it stays, unlike a reflog or an object that nothing leads to."""
    name = step.path[len(step.repository or "") + 1 :]
    is_file = all(state.type != "folder" for state in step.transition.states)
    return (
        is_file
        and (name.startswith(("refs/", "reftable/")) or os.path.basename(name) in ("HEAD", "index"))
        and "logs/" not in name
    )


class SharedRepository:
    def __init__(
        self, folder: str, known: dict[str, Transition], workspace: Workspace, others: OtherWork
    ) -> None:
        self._folder, self._known, self._workspace, self._others = folder, known, workspace, others
        self._packed_now = workspace.read(f"{folder}/packed-refs")
        self._packed = {side: _packed(self._recorded("packed-refs", side)) for side in ("before", "after")}
        self._packed["now"] = _packed(self._packed_now)

    def can_go_back_in_part(self) -> bool:
        """Not one that the session made or removed, keeps its refs in tables, or lacks a record of them."""
        head = self._known.get(f"{self._folder}/HEAD")
        has_tables = os.path.lexists(f"{self._folder}/reftable")
        return (
            bool(head and head.before and head.after)
            and f"{self._folder}/packed-refs" in self._known
            and not has_tables
        )

    def _recorded(self, name: str, side: str) -> bytes | None:
        transition = self._known.get(f"{self._folder}/{name}")
        state = transition and (transition.before if side == "before" else transition.after)
        return self._workspace.store.read(state.sha256) if state and state.sha256 else None

    def _value(self, name: str, side: _Side) -> bytes | None:
        return (self._recorded(name, side) or b"").strip() or self._packed[side].get(name)

    def _value_now(self, name: str) -> bytes | None:
        return (self._workspace.read(f"{self._folder}/{name}") or b"").strip() or self._packed["now"].get(
            name
        )

    def _changed_refs(self) -> set[str]:
        loose = {
            path[len(self._folder) + 1 :]
            for path, each in self._known.items()
            if path.startswith(f"{self._folder}/refs/") and any(state.type == "file" for state in each.states)
        }
        packed = {name for name, _ in self._packed["before"].items() ^ self._packed["after"].items()}
        # A loose ref that the session left alone hides the packed one.
        hidden = {name for name in packed - loose if self._workspace.read(f"{self._folder}/{name}")}
        return {
            name
            for name in (loose | packed) - hidden
            if self._value(name, "before") != self._value(name, "after")
        }

    def _heads(self) -> list[str]:
        worktrees = self._workspace.tree.names(f"{self._folder}/worktrees")
        return ["HEAD", *(f"worktrees/{name}/HEAD" for name in worktrees)]

    def _is_others_head(self, head: str) -> bool:
        return self._value_now(head) not in (self._value(head, "before"), self._value(head, "after"))

    def _branch_of(self, head: str) -> str:
        return os.fsdecode((self._value_now(head) or b"").partition(_SYMBOLIC)[2])

    def _is_lost(self, name: str) -> bool:
        """Neither there, nor among the files that are to come back."""
        returning = (path for path, each in self._known.items() if each.before and not each.after)
        loose, packs = loose_path(self._folder, name), f"{self._folder}/objects/pack/"
        return is_missing(self._folder, name, self._workspace) and not any(
            path == loose or path.startswith(packs) for path in returning
        )

    def _obstacle(self, name: str, taken: set[str]) -> str | None:
        before, after = self._value(name, "before"), self._value(name, "after")
        if self._value_now(name) != after:
            return CHANGED_SINCE
        if name in taken:
            return "someone has checked it out since"
        if after and self._recorded(name, "after") is None:
            return "the session packed the refs, so someone else may have moved this one"
        if before and self._is_lost(os.fsdecode(before)):
            return "git has removed what it led to"
        commit = loose_path(self._folder, os.fsdecode(after or b""))
        is_loose = after and after.isalnum() and commit not in self._known and os.path.lexists(commit)
        if before != after and is_loose and self._others.is_new(commit, self._folder):
            return "it leads to a commit that someone else made while the session ran"
        return None

    def _step(self, name: str, content: bytes | None, obstacle: str | None = None) -> Step:
        now = self._workspace.state(path := f"{self._folder}/{name}")
        recorded = self._known.get(path)
        mode = next(
            (each.mode for each in (recorded and recorded.before, now) if each and each.type == "file"), 0o644
        )
        target = None if content is None else FileState("file", mode, len(content), digest_of(content))
        return Step(Transition(path, target, now), now, obstacle, self._folder, content=content)

    def _folders_for(self, step: Step) -> Iterator[Step]:
        """Git removes the folders of the refs that it packs."""
        for folder in ancestors(step.path):
            if is_within(folder, f"{self._folder}/refs") and self._workspace.state(folder) is None:
                yield Step(Transition(folder, FileState("folder", 0o755), None), None, None, self._folder)

    def steps(self, planned: list[Step]) -> Iterator[Step]:
        """In place of those that would put every file of the repository back."""
        heads = self._heads()
        taken = {self._branch_of(head) for head in heads if self._is_others_head(head)}
        staying, unpacked = {}, set()
        for name in self._changed_refs():
            if (value := self._value(name, "before")) == self._value_now(name):
                continue
            step = self._step(name, value and value + b"\n", self._obstacle(name, taken))
            if step.obstacle:
                staying[name] = step.obstacle
            elif value:
                yield from self._folders_for(step)
            elif name in self._packed["now"]:
                unpacked.add(name)
            if step.obstacle or value or step.now:
                yield step
        if unpacked and self._packed_now:
            yield self._step("packed-refs", _without(self._packed_now, unpacked))
        busy = {os.path.dirname(head) for head in heads if self._is_busy(head, staying)}
        yield from filter(None, (self._other_file(step, staying, busy) for step in planned))

    def _is_busy(self, head: str, staying: dict[str, str]) -> bool:
        """Whether that worktree is no longer where the session left it."""
        return self._is_others_head(head) or self._branch_of(head) in staying

    def _other_file(self, step: Step, staying: dict[str, str], busy: set[str]) -> Step | None:
        name, (_, before, after, _) = step.path[len(self._folder) + 1 :], step.transition
        is_folder = all(state.type == "folder" for state in step.transition.states)
        if name == "packed-refs" or (name.startswith("refs/") and not is_folder):
            return None
        if name.startswith(("refs/", "logs/refs/")):
            return step._replace(obstacle=staying.get(name.removeprefix("logs/")) or step.obstacle)
        if name.partition("/")[0] in ("objects", "lfs", "shallow", "modules"):
            is_return = before and not after and _OBJECT.fullmatch(name)
            return step if is_return else step._replace(obstacle=IN_USE)
        worktree = "/".join(name.split("/")[:2]) if name.startswith("worktrees/") else ""
        return step._replace(obstacle=IN_USE) if worktree in busy else step
