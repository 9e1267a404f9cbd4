"""The changes' rows: flagged ones first, then the work itself, then what the text receipt only counts."""

from fumehood.base.text import counted
from fumehood.cli.record_contents import Work
from fumehood.cli.report import limits
from fumehood.cli.report.commands import Commands
from fumehood.cli.report.diffs import Diffs
from fumehood.cli.report.limits import Omissions, shown
from fumehood.cli.report.model import ChangeRow
from fumehood.observer.receipt.digest import fold_changes
from fumehood.observer.receipt.model import ChangeEntry, Receipt

_MOST_UNFOLDED = 4_000
_MOST_REASONS = 20


def why_no_diffs(receipt: Receipt) -> str | None:
    if not receipt["snapshot"]:
        return "There are no diffs, since the session ran without `--snapshot`."
    if not receipt["settled"]:
        return "There are no diffs, since content is compared only at a session's end."
    return None


def _row(change: ChangeEntry, commands: Commands) -> ChangeRow:
    row: ChangeRow = {
        "change": shown(change["change"]),
        "rule": shown(change["rule"]),
        "path": shown(change["path"]) + "/" * (change["type"] == "folder"),
        "by": commands.places(change["by"]),
    }
    if "old_path" in change:
        row["old_path"] = shown(change["old_path"])
    if "flagged" in change:
        row["flagged"] = shown(change["flagged"])
    return row


def change_rows(work: Work, commands: Commands, omissions: Omissions) -> list[ChangeRow]:
    receipt = work.receipt
    listed, _ = fold_changes(receipt, _MOST_UNFOLDED)
    ranks = {id(change): rank for rank, change in enumerate(listed)}
    ordered = sorted(
        receipt["changed"], key=lambda change: ("flagged" not in change, ranks.get(id(change), len(ranks)))
    )
    reason = why_no_diffs(receipt)
    diffs = None if reason else Diffs(work)
    rows: list[ChangeRow] = []
    for change in omissions.first(ordered, "changes"):
        is_folded = id(change) not in ranks and "flagged" not in change
        row = _row(change, commands)
        if is_folded:
            row["folded"] = True
        rows.append({**row, **diffs.of(change, is_folded=is_folded)} if diffs else row)
    if reason:
        omissions.append(reason)
    if count := receipt["snapshot"]["left_out_count"] if receipt["snapshot"] else 0:
        omissions.append(f"The snapshot left out {counted(count, 'path')}; see `fumehood show`.")
    if diffs:
        for why, count in diffs.left_out.most_common(_MOST_REASONS):
            omissions.append(f"No diff for {counted(count, 'file')}: {why}.")
        if diffs.cut:
            omissions.append(
                f"{counted(diffs.cut, 'diff is', 'diffs are')} cut at {limits.MOST_FILE_LINES:,} lines."
            )
    return rows
