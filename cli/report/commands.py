"""The commands that ran. The page refers to one by its place in their list, never by the log's id."""

import shlex
from collections.abc import Iterable

from fumehood.base.text import command_line, printable
from fumehood.cli.report import limits
from fumehood.cli.report.clock import Clock
from fumehood.cli.report.limits import Omissions, shown
from fumehood.cli.report.model import CommandRow
from fumehood.observer.receipt.digest import typed
from fumehood.observer.receipt.model import Receipt, RunEntry

_LABEL_WIDTH = 100
_CUT = "Some long command lines are cut, for lack of room. `fumehood show RECORD --json` has them."


class Commands:
    def __init__(self, receipt: Receipt, omissions: Omissions) -> None:
        self._runs = omissions.first(receipt["ran"], "commands")
        self._places: dict[int | None, int] = {run["id"]: place for place, run in enumerate(self._runs)}
        self._omissions, self._room = omissions, limits.MOST_COMMAND_CHARACTERS

    def whole(self, line: str) -> str:
        """Uncut while the page has room, and with a script's line breaks."""
        if len(line) > limits.MOST_CHARACTERS:
            if len(line) > self._room:
                if _CUT not in self._omissions:
                    self._omissions.append(_CUT)
                return shown(line)
            self._room -= len(line)
        return "\n".join(map(printable, line.split("\n")))

    def place(self, exec_id: int | None) -> int | None:
        return self._places.get(exec_id)

    def places(self, exec_ids: Iterable[int | None]) -> list[int]:
        return [self._places[each] for each in exec_ids if each in self._places]

    def rows(self, clock: Clock, exits: dict[int, float | None]) -> list[CommandRow]:
        """`exits` has the time of each exit, by place."""
        rows = [self._row(place, run, clock, exits.get(place)) for place, run in enumerate(self._runs)]
        # A program that replaced itself with another ends when that one does.
        for row in reversed(rows):
            if row["parent"] is not None and (earlier := rows[row["parent"]])["pid"] == row["pid"]:
                earlier["end"] = row["end"]
        return rows

    def _row(self, place: int, run: RunEntry, clock: Clock, end: float | None) -> CommandRow:
        parent = self.place(run["parent"])
        row: CommandRow = {
            "id": str(run["id"]),
            # Parents come first, so that no log can make a cycle.
            "parent": parent if parent is not None and parent < place else None,
            "label": command_line(typed(run), _LABEL_WIDTH),
            "line": self.whole(shlex.join(run["argv"])) + " [cut when recorded]" * ("argv_cut" in run),
            "exe": shown(run["exe"]),
            "cwd": shown(run["cwd"]),
            "pid": str(run["pid"]),
            "start": clock.elapsed(run["started_at"]),
            "status": run["exit_code"],
            "end": end,
        }
        if run["container"]:
            row["container"] = shown(run["container"][:12])
        if run.get("found"):
            row["found"] = True
        return row
