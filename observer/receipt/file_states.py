"""What stood at a path at a session's start, and at its end: the log's "content" events."""

from sys import intern
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from fumehood.observer.events import Content, StoredState

# The doubts: another program put it there while the session ran; or no event tells who changed it.
OUTSIDE, UNRECORDED = "outside", "unrecorded"
# So that a million states share these.
_COMMON_MODES = {mode: mode for mode in (0o644, 0o664, 0o600, 0o444, 0o755, 0o775)}


class FileState(NamedTuple):
    type: str
    mode: int = 0
    size: int = 0
    sha256: str | None = None  # of a file's content, or of a symlink's target
    left_out: str | None = None  # why the content was not kept
    stamp: str | None = None  # with no digest, what tells whether it has changed since
    secret: bool | None = None  # the content, or a line of it, is also in a secret-shaped file

    def is_like(self, other: "FileState | None") -> bool:
        if other is None or "unknown" in (self.type, other.type):
            return False
        return self.has_content_of(other) and self.mode == other.mode

    def has_content_of(self, other: "FileState") -> bool:
        if self.type != other.type or self.type == "unknown":
            return False
        if self.type not in ("file", "symlink"):
            return True
        return self.sha256 == other.sha256 if self.sha256 else bool(self.stamp) and self.stamp == other.stamp

    def stored(self) -> "StoredState":
        stored: StoredState = {"type": self.type, "mode": self.mode, "size": self.size}
        if self.sha256 is not None:
            stored["sha256"] = self.sha256
        if self.left_out is not None:
            stored["left_out"] = self.left_out
        if self.stamp is not None:
            stored["stamp"] = self.stamp
        if self.secret is not None:
            stored["secret"] = self.secret
        return stored

    @classmethod
    def of(cls, stored: "StoredState") -> "FileState":
        return cls(
            intern(stored["type"]),
            _COMMON_MODES.get(mode := stored.get("mode", 0), mode),
            stored.get("size", 0),
            stored.get("sha256"),
            stored.get("left_out"),
            stored.get("stamp"),
            stored.get("secret"),
        )


def are_alike(one: FileState | None, other: FileState | None) -> bool:
    return other is None if one is None else one.is_like(other)


class Transition(NamedTuple):
    path: str
    before: FileState | None  # None if nothing was there
    after: FileState | None
    doubt: str | None = None  # why it may not be the session's doing

    def to_event(self, time: str) -> "Content":
        event: Content = {
            "kind": "content",
            "time": time,
            "path": self.path,
            "before": self.before.stored() if self.before else None,
            "after": self.after.stored() if self.after else None,
        }
        if self.doubt:
            event["doubt"] = self.doubt
        return event

    @classmethod
    def from_event(cls, event: "Content") -> "Transition":
        before = FileState.of(event["before"]) if event["before"] else None
        after = FileState.of(event["after"]) if event["after"] else None
        return cls(event["path"], before, after, event.get("doubt"))

    @property
    def states(self) -> list[FileState]:
        return [state for state in (self.before, self.after) if state]

    def digests(self) -> set[str]:
        return {state.sha256 for state in self.states if state.sha256}
