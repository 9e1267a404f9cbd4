"""The second half of `run`: runs the command in the session, then reports on it."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.files import say
from fumehood.base.status import EXIT_FAIL_ON, EXIT_FAILED
from fumehood.linux.identity import become
from fumehood.observer.log.abridged import abridged
from fumehood.observer.log.reader import LogReader
from fumehood.observer.receipt.fold import fold_receipt, knows_reads_of_roots
from fumehood.observer.receipt.test_runs import suites_of
from fumehood.observer.receipt.text import render
from fumehood.session.client.caller import Caller
from fumehood.session.client.connection import SessionConnection
from fumehood.session.client.runner import CommandRunner, Outcome

if TYPE_CHECKING:
    from fumehood.cli.receipt_file import ReceiptFile
    from fumehood.observer.receipt.model import Receipt, TestRunEntry


class Reporting(NamedTuple):
    quiet: bool
    receipt_file: ReceiptFile | None
    fail_on: Collection[str]


def run_in_foreground(
    connection: SessionConnection,
    caller: Caller,
    command: Sequence[str],
    reporting: Reporting,
) -> int:
    runner = CommandRunner(connection, caller, command)
    if os.geteuid() == 0:
        become(caller.user)
    outcome = runner.wait(insists=True)
    if reporting.receipt_file or reporting.fail_on or not reporting.quiet:
        outcome = _report(_receipt(connection, outcome, reporting), outcome, reporting)
    # So that nothing of the session is left when `run` returns.
    if not outcome.is_supervised:
        runner.await_supervisors_end()
    return outcome.leave()


def _receipt(connection: SessionConnection, outcome: Outcome, reporting: Reporting) -> Receipt:
    with open(connection.log, "rb") as log:
        name, stretches = f"the log of session {connection.session}", outcome.file_stretches
        if stretches and reporting.receipt_file and _lists_plain_reads(connection.log):
            stretches = ()
        if stretches:
            reader = abridged(log.fileno(), stretches, name)
        else:
            # It comes straight from its writer, so its seals could only be found to hold.
            reader = LogReader(log, name, checks_chain=False)
        receipt = fold_receipt(reader, is_supervised=outcome.is_supervised)
    if not outcome.is_recorded and not receipt["settled"]:
        receipt["complete"], receipt["lost_events"] = False, None
        text = "the supervisor did not answer, so this receipt may lack anything that the command did"
        receipt["gaps"].append({"code": "supervisor-silent", "text": text})
    return receipt


def _lists_plain_reads(log: int) -> bool:
    return knows_reads_of_roots(abridged(log, (), "the log").header)


def _report(receipt: Receipt, outcome: Outcome, reporting: Reporting) -> Outcome:
    if not reporting.quiet:
        say(render(receipt, brief=True))
    if reporting.receipt_file:
        reporting.receipt_file.write(receipt)
    if outcome.status == 0 and (met := _conditions_met(receipt).intersection(reporting.fail_on)):
        say(f"fumehood: exiting with {EXIT_FAIL_ON} for --fail-on {','.join(sorted(met))}\n")
        return outcome._replace(status=EXIT_FAIL_ON)
    if outcome.status == 0 and reporting.fail_on and (lack := _lack(receipt, outcome, reporting.fail_on)):
        say(f"fumehood: exiting with {EXIT_FAILED}, since --fail-on cannot be judged without {lack}\n")
        return outcome._replace(status=EXIT_FAILED)
    return outcome


def _last_test_runs(receipt: Receipt) -> list[TestRunEntry]:
    last = {runs[-1]["id"] for runs in suites_of(receipt["ran"], receipt["tests"])}
    return [run for run in receipt["test_runs"] if run["id"] in last]


def _lack(receipt: Receipt, outcome: Outcome, conditions: Collection[str]) -> str | None:
    if not (outcome.is_recorded or receipt["settled"]):
        return "the record"
    if not receipt["complete"] and not {"secrets", "stale-tests", "flagged"}.isdisjoint(conditions):
        return "the events that were lost"
    is_unknown = "stale-tests" in conditions and any(run["stale"] is None for run in _last_test_runs(receipt))
    return "all reads" if is_unknown or ("secrets" in conditions and receipt["read"] is None) else None


def _conditions_met(receipt: Receipt) -> set[str]:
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
