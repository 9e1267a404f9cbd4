"""The second half of `run`: runs the command in the session, then reports on it."""

from __future__ import annotations

import os
import signal
import socket
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.files import say
from fumehood.linux.identity import become
from fumehood.linux.limits import lift_own_limits
from fumehood.linux.signals import JOB_SIGNALS
from fumehood.observer.log.abridged import abridged
from fumehood.observer.log.reader import LogReader
from fumehood.observer.receipt.conditions import judge
from fumehood.observer.receipt.fold import fold_receipt, knows_reads_of_roots
from fumehood.observer.receipt.text import render
from fumehood.protocol.channel import Channel
from fumehood.session.client.caller import Caller, this_process
from fumehood.session.client.connection import SessionConnection
from fumehood.session.client.runner import CommandRunner, Outcome

if TYPE_CHECKING:
    from fumehood.cli.receipt_file import ReceiptFile
    from fumehood.cli.summary_file import SummaryFile
    from fumehood.observer.receipt.model import Receipt
    from fumehood.protocol.verbs import Delegate, PlannerToClient


class Reporting(NamedTuple):
    quiet: bool
    receipt_file: ReceiptFile | None
    summary_file: SummaryFile | None
    fail_on: Collection[str]


def run_as_planned(service: socket.socket, arguments: list[str]) -> int | None:
    """None if the planner leaves it all to this process."""
    planner: Channel[Delegate, PlannerToClient] = Channel(service)
    caller = this_process()
    answer, descriptors = planner.receive_with_descriptors()
    if answer["kind"] == "plan-yourself":
        return None
    if answer["kind"] != "started":
        raise planner.error_for(answer, "planner")
    signal.pthread_sigmask(signal.SIG_BLOCK, JOB_SIGNALS)
    planner.close()
    lift_own_limits()
    connection = SessionConnection.adopt(answer["terms"], descriptors)
    reporting = Reporting(answer["quiet"], None, None, answer["fail_on"])
    return run_in_foreground(connection, caller, arguments[arguments.index("--") + 1 :], reporting)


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
    if reporting.receipt_file or reporting.summary_file or reporting.fail_on or not reporting.quiet:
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
    status, why = judge(receipt, outcome.status, reporting.fail_on, is_recorded=outcome.is_recorded)
    if reporting.summary_file:
        reporting.summary_file.append(receipt, status, why)
    if why:
        say(f"fumehood: exiting with {status}{why}\n")
    return outcome._replace(status=status)
