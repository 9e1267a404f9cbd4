"""What an undo is asked for, and one step of it. A redo is an undo of the undo."""

from typing import NamedTuple

from fumehood.observer.receipt.file_states import FileState, Transition, are_alike

CHANGED_SINCE = "it has changed since"
WAY_OUT = "; name it to undo it anyway"


class Span(NamedTuple):
    """Of the work that is to be taken back."""

    started_ns: int
    ended_ns: int


class UndoRequest(NamedTuple):
    session: str
    roots: list[str]
    git_folders: list[str]  # that a worktree or a submodule keeps outside the roots
    span: Span
    transitions: list[Transition]
    wanted: list[str]  # everything, if empty
    renames: dict[str, str]  # from new names to old
    gone_outside: dict[str, str]  # paths deleted outside the roots, by their last names
    is_resumed: bool = False  # the last run was interrupted


class Step(NamedTuple):
    transition: Transition
    now: FileState | None
    obstacle: str | None = None
    repository: str | None = None
    is_lost: bool = False  # its earlier content is nowhere
    content: bytes | None = None  # to put there, if it was made for this step and so is not in the store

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


def identity(stamp: str | None) -> tuple[str, ...] | None:
    """Size, mtime and inode: what a rename, a link or a chmod leaves alone."""
    fields = (stamp or "").split()
    return (*fields[1:3], *fields[4:]) or None


def is_still(recorded: FileState | None, now: FileState | None) -> bool:
    if recorded and now and recorded.stamp and recorded.mode == now.mode:
        return identity(recorded.stamp) == identity(now.stamp)
    return are_alike(recorded, now)
