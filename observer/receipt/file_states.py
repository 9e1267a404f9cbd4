"""What stood at a path at a session's start, and at its end: the log's "content" events."""

import re
from typing import Any, NamedTuple

from fumehood.base.text import Json

TYPES = ("file", "folder", "symlink", "fifo", "other", "unknown")
_DIGEST = r"[0-9a-f]{64}"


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

    def to_json(self) -> Json:
        return {name: value for name, value in self._asdict().items() if value is not None}

    @classmethod
    def from_json(cls, fields: Any) -> "FileState | None":
        """Raises TypeError, since a log may come from anywhere."""
        if fields is None:
            return None
        state = cls(**{name: fields[name] for name in cls._fields if name in fields})
        are_numbers = isinstance(state.mode, int) and isinstance(state.size, int)
        is_text = isinstance(state.left_out, str | None)
        if not (state.type in TYPES and are_numbers and is_text):
            raise TypeError("state")
        if state.sha256 is not None and not re.fullmatch(_DIGEST, state.sha256):
            raise TypeError("sha256")
        return state


def are_alike(one: FileState | None, other: FileState | None) -> bool:
    return other is None if one is None else one.is_like(other)


class Transition(NamedTuple):
    path: str
    before: FileState | None  # None if nothing was there
    after: FileState | None

    def to_event(self) -> Json:
        before, after = (state and state.to_json() for state in (self.before, self.after))
        return {"path": self.path, "before": before, "after": after}

    @classmethod
    def from_event(cls, event: Json) -> "Transition":
        path = event["path"]
        if not isinstance(path, str) or "\0" in path or not {"", ".", ".."}.isdisjoint(path.split("/")[1:]):
            raise TypeError("path")
        return cls(path, FileState.from_json(event["before"]), FileState.from_json(event["after"]))

    def digests(self) -> set[str]:
        return {state.sha256 for state in (self.before, self.after) if state and state.sha256}
