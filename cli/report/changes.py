"""The changes' rows: flagged ones first, then the work itself, then housekeeping."""

from collections.abc import Iterator
from functools import lru_cache

from fumehood.base.text import counted
from fumehood.cli.record_contents import RecordedChanges
from fumehood.cli.report import limits
from fumehood.cli.report.commands import Commands
from fumehood.cli.report.diffs import HOUSEKEEPING, NO_ROOM, Diffs
from fumehood.cli.report.limits import Omissions, shown
from fumehood.cli.report.model import ChangeRow
from fumehood.observer.receipt.digest import KINDS, Group, kind_of
from fumehood.observer.receipt.model import ChangeEntry, Receipt
from fumehood.observer.receipt.summary import ReceiptSummary, change_remarks, change_tone
from fumehood.snapshot.edits import Reader

_MOST_GROUPED_DIFFS = 4_000
_MOST_REASONS = 20


def why_no_diffs(receipt: Receipt) -> str | None:
    if not receipt["snapshot"]:
        return "There are no diffs, since the session ran without `--snapshot`."
    if not receipt["settled"]:
        return "There are no diffs, since content is compared only at a session's end."
    return None


@lru_cache(maxsize=64)
def _wording(change: str, kind: str, rule: str) -> tuple[str, str, str]:
    return shown(change), shown(kind), shown(rule)


def _row(change: ChangeEntry, commands: Commands) -> ChangeRow:
    label, kind, rule = _wording(change["change"], kind_of(change), change["rule"])
    row: ChangeRow = {
        "change": label,
        "kind": kind,
        "tone": change_tone(change),
        "rule": rule,
        "path": shown(change["path"]) + "/" * (change["type"] == "folder"),
        "by": commands.places(change["by"]),
    }
    if detail := change_remarks(change):
        row["detail"] = detail
    if "old_path" in change:
        row["old_path"] = shown(change["old_path"])
    if "flagged" in change:
        row["flagged"] = shown(change["flagged"])
    return row


class Changes:
    """The page refers to a change by its place in the list, and to a group by its number."""

    def __init__(self, summary: ReceiptSummary, omissions: Omissions) -> None:
        self._summary, self._omissions = summary, omissions
        self._numbers: dict[Group, int] = {}
        every: list[tuple[ChangeEntry, Group | None]] = []
        for entry in summary.changes:
            if isinstance(entry, Group):
                self._numbers[entry] = len(self._numbers)
                every += [(change, entry) for change in entry.changes]
            else:
                every.append((entry, None))
        # Those that the summary names get the room first: a place in the list, and a diff.
        every.sort(key=lambda pair: ("flagged" not in pair[0], pair[1] is not None))
        self._folded = sum(_is_folded(*pair) for pair in every)
        self._listed = omissions.first(every, "changes")
        self._places = {
            id(change): place
            for place, (change, group) in enumerate(self._listed)
            if group is None or "flagged" in change
        }

    def number_of(self, group: Group) -> int:
        return self._numbers[group]

    def place_of(self, change: ChangeEntry) -> int | None:
        """Of one that the summary names."""
        return self._places.get(id(change))

    def filters(self) -> list[tuple[str, int]]:
        """What the list can be narrowed to, and how many of all the changes each has."""
        kinds = self._summary.kinds
        counts = {"work": sum(kinds.values()) - self._folded, "housekeeping": self._folded}
        counts |= {kind: kinds.get(kind, 0) for kind in KINDS}
        return [(name, count) for name, count in counts.items() if count]

    def rows(self, work: RecordedChanges, reader: Reader, commands: Commands) -> Iterator[ChangeRow]:
        diffs = None if why_no_diffs(work.receipt) else Diffs(work, reader)
        grouped = 0
        for change, group in self._listed:
            row, excuse = _row(change, commands), None
            if group:
                row["group"] = self._numbers[group]
            if _is_folded(change, group):
                row["folded"], row["tone"], excuse = True, "plain", HOUSEKEEPING
            elif group and "flagged" not in change:
                grouped += 1
                excuse = NO_ROOM if grouped > _MOST_GROUPED_DIFFS else None
            yield {**row, **diffs.of(change, excuse)} if diffs else row
        self._omissions += _left_out(work.receipt, diffs)


def _is_folded(change: ChangeEntry, group: Group | None) -> bool:
    return group is not None and group.is_housekeeping and "flagged" not in change


def _left_out(receipt: Receipt, diffs: Diffs | None) -> Iterator[str]:
    if reason := why_no_diffs(receipt):
        yield reason
    if count := receipt["snapshot"]["left_out_count"] if receipt["snapshot"] else 0:
        yield f"The snapshot left out {counted(count, 'path')}; see `fumehood show {receipt['session']}`."
    if diffs:
        for why, count in diffs.left_out.most_common(_MOST_REASONS):
            yield f"No diff for {counted(count, 'file')}: {why}."
        if diffs.cut:
            yield f"{counted(diffs.cut, 'diff is', 'diffs are')} cut at {limits.MOST_FILE_LINES:,} lines."
