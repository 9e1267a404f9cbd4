"""How an ask was decided. The supervisor tells gateways and agents."""

from typing import NamedTuple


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
