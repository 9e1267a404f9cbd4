"""How much a page holds. Whatever passes a limit is named on the page."""

from collections.abc import Iterable
from typing import TypeVar

from fumehood.base.text import counted, printable

MOST_ROWS = 100_000  # of commands, of changes, of denials, and so on
MOST_EVENTS = 200_000
MOST_LATE_EVENTS = 20_000  # past that, for events other than those of files and commands
MOST_TIMELINE_CHARACTERS = 40_000_000
MOST_CHARACTERS = 4_000  # of one name, event or line of a diff
MOST_COMMAND_CHARACTERS = 20_000_000  # of all longer command lines; later ones are cut as names are
MOST_FILE_BYTES = 4 << 20
MOST_COMPARED_BYTES = 128 << 20
MOST_FILE_LINES = 5_000
MOST_DIFF_CHARACTERS = 16_000_000

_Row = TypeVar("_Row")


def shown(text: str) -> str:
    """Every text from a record passes through here, or is a command line that `Commands.whole` spells out."""
    if len(text) <= MOST_CHARACTERS:
        return printable(text)
    return (
        f"{printable(text[:MOST_CHARACTERS])} [and {counted(len(text) - MOST_CHARACTERS, 'more character')}]"
    )


class Omissions(list[str]):
    def first(self, rows: Iterable[_Row], what: str) -> list[_Row]:
        every = list(rows)
        if len(every) > MOST_ROWS:
            self.append(
                f"Of {len(every):,} {what}, the first {MOST_ROWS:,} are here. "
                "`fumehood show RECORD --json` has all."
            )
        return every[:MOST_ROWS]
