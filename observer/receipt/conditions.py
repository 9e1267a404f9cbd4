"""What --fail-on can ask of a receipt."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from fumehood.base.status import EXIT_FAIL_ON, EXIT_FAILED
from fumehood.observer.receipt.test_runs import suites_of

if TYPE_CHECKING:
    from fumehood.observer.receipt.model import Receipt, TestRunEntry


def _last_test_runs(receipt: Receipt) -> list[TestRunEntry]:
    last = {runs[-1]["id"] for runs in suites_of(receipt["ran"], receipt["tests"])}
    return [run for run in receipt["test_runs"] if run["id"] in last]


def _lack(receipt: Receipt, conditions: Collection[str], is_recorded: bool) -> str | None:
    if not (is_recorded or receipt["settled"]):
        return "the record"
    if not receipt["complete"] and not {"secrets", "stale-tests", "flagged"}.isdisjoint(conditions):
        return "the events that were lost"
    is_unknown = "stale-tests" in conditions and any(run["stale"] is None for run in _last_test_runs(receipt))
    return "all reads" if is_unknown or ("secrets" in conditions and receipt["read"] is None) else None


def conditions_met(receipt: Receipt) -> set[str]:
    facts = {
        "denied": receipt["denied"],
        "flagged": any("flagged" in change for change in receipt["changed"]),
        "secrets": any(not each.get("expected", True) for each in receipt["read"] or ()),
        "stale-tests": any(run["stale"] for run in _last_test_runs(receipt)),
        "incomplete": not receipt["complete"],
        "leftovers": receipt["leftovers"]
        or any(each["state"] != "removed" for each in receipt["containers"]),
    }
    return {condition for condition, is_met in facts.items() if is_met}


def judge(
    receipt: Receipt, status: int, fail_on: Collection[str], *, is_recorded: bool = True
) -> tuple[int, str | None]:
    """The status to exit with, and if that is not the command's, the words that follow it."""
    if status == 0 and (met := conditions_met(receipt).intersection(fail_on)):
        return EXIT_FAIL_ON, f" for --fail-on {','.join(sorted(met))}"
    if status == 0 and fail_on and (lack := _lack(receipt, fail_on, is_recorded)):
        return EXIT_FAILED, f", since --fail-on cannot be judged without {lack}"
    return status, None
