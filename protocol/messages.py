"""What the processes of a session tell each other."""

from typing import NamedTuple

from fumehood.base.text import Json


class Launch(NamedTuple):
    argv: list[str]
    environment: dict[str, str]
    folder: str
    umask: int
    limits: list[tuple[int, int]]  # soft and hard, by the resource's number
    ignored_signals: list[int]
    numbers: list[int]  # of the descriptors that come with this message, in their order
    shares_terminal: bool  # it stays in the caller's terminal session
    foreground: bool
    pty_numbers: list[int]  # where its own pty goes, if it has one

    @classmethod
    def of(cls, fields: Json) -> "Launch":
        """The client of an `exec` may be of a later version, which sends more."""
        return cls(**{name: fields[name] for name in cls._fields if name in fields})


class Decision(NamedTuple):
    decision: str  # "approved", "refused", "answered" or "withdrawn"
    decided_by: str  # a user, or what stood in for one
    answer: str | None = None

    @property
    def is_approval(self) -> bool:
        return self.decision == "approved"

    def words(self) -> str:
        if self.decided_by == "timeout":
            return "nobody answered in time"
        return f"{self.decision} by {self.decided_by}" + (f": {self.answer}" if self.answer else "")
