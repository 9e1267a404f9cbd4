"""fumehood run"""

from __future__ import annotations

import argparse
import importlib
import os
import re
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from fumehood.base.status import EXIT_FAIL_ON, EXIT_FAILED
from fumehood.base.text import has_raw_bytes, printable
from fumehood.base.units import parse_size, spell_size
from fumehood.cli.invocation import Invocation, Parser, not_empty
from fumehood.cli.rule_flags import add_rule_flags, gather_rules
from fumehood.observer.log.capped import DEFAULT_CAP, SMALLEST_CAP

if TYPE_CHECKING:
    from fumehood.cli.receipt_file import ReceiptFile
    from fumehood.observer.receipt.model import Receipt
    from fumehood.service.snapshots import Progress
    from fumehood.session.client.runner import SessionConnection

_CONDITIONS = ("denied", "incomplete", "leftovers")
_WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_MAX_LABEL_VALUE = 1024
_FOR_THE_RECEIPT = (
    "fumehood.observer.receipt.text",
    "fumehood.observer.log.abridged",
    "fumehood.observer.receipt.fold",
)


def _word(text: str) -> str:
    if not _WORD.fullmatch(text):
        raise argparse.ArgumentTypeError(
            f"'{text}' is not 1 to 64 letters, digits, dots, dashes or underscores"
        )
    return text


def _name(text: str) -> str:
    if text == "last":
        raise argparse.ArgumentTypeError("'last' already means the latest session")
    return _word(text)


def _label(text: str) -> tuple[str, str]:
    key, has_value, value = text.partition("=")
    if not has_value or has_raw_bytes(value) or len(value) > _MAX_LABEL_VALUE:
        raise argparse.ArgumentTypeError(
            f"a label is KEY=VALUE, with up to {_MAX_LABEL_VALUE} characters of UTF-8"
        )
    return _word(key), value


def _log_cap(text: str) -> int:
    try:
        size = parse_size(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if size < SMALLEST_CAP:
        raise argparse.ArgumentTypeError(f"it must be at least {spell_size(SMALLEST_CAP)}")
    return size


def _conditions(text: str) -> list[str]:
    conditions = [word.strip() for word in text.split(",")]
    for word in conditions:
        if word not in _CONDITIONS:
            raise argparse.ArgumentTypeError(f"'{word}' is none of {', '.join(_CONDITIONS)}")
    return conditions


def _add_arguments(parser: Parser) -> None:
    parser.usage = "fumehood run [RULES] [OPTIONS] -- COMMAND..."
    add_rule_flags(parser)
    option = parser.add_argument
    option(
        "--audit", action="store_true", help="refuse only tampering, and record what the rules would refuse"
    )
    option("--snapshot", action="store_true", help="keep the roots' content, for `diff` and `undo`")
    option("--notify", type=not_empty, metavar="SCRIPT", help="run for each ask; default: $FUMEHOOD_NOTIFY")
    option("--name", type=_name, help="a name to use in place of the id")
    option("--profile", type=_word, default="default", help="a label for metrics and the reaper")
    option("--label", type=_label, action="append", default=[], metavar="K=V", help="kept in the record")
    option("--user", type=not_empty, help="run as this user; the environment stays the caller's")
    option("--backend", choices=("auto", "bpf-lsm", "namespace"), default="auto")
    option("--keep", action="store_true", help="leave background processes running, until `fumehood stop`")
    option("--reuse", action="store_true", help="with --keep and --name: join that session if it is live")
    option("--max-log", type=_log_cap, default=DEFAULT_CAP, metavar="SIZE", help="the log's cap; default: 1G")
    option("--quiet", action="store_true", help="print no receipt")
    option("--receipt", type=not_empty, metavar="FILE", help="write the receipt there as JSON")
    option(
        "--fail-on",
        type=_conditions,
        action="extend",
        default=[],
        metavar="LIST",
        help=f"exit {EXIT_FAIL_ON}, not 0, on any of: {','.join(_CONDITIONS)}",
    )


def _conditions_met(receipt: Receipt) -> set[str]:
    facts = {
        "denied": receipt["denied"],
        "incomplete": not receipt["complete"],
        "leftovers": receipt["leftovers"]
        or any(each["state"] != "removed" for each in receipt["containers"]),
    }
    return {condition for condition, is_met in facts.items() if is_met}


def main(parser: Parser, invocation: Invocation) -> NoReturn:
    """An orderly end of Python would add a tenth to a short run, and nothing here is buffered."""
    _add_arguments(parser)
    options, command = invocation.parse_with_command(parser)
    if options.reuse and not (options.keep and options.name):
        parser.error("--reuse needs --keep and --name")

    from fumehood.session.client.caller import check_descriptors

    is_root = invocation.is_root()
    check_descriptors(invocation.caller)
    if invocation.caller_channel:
        _launch(options, command, invocation)[0].hand_to(invocation.caller_channel)
        os._exit(0)
    receipt_file = None
    if options.receipt:
        from fumehood.cli.receipt_file import ReceiptFile

        receipt_file = ReceiptFile(options.receipt, invocation.caller)
    launched = _launch(options, command, invocation) if is_root else (_launch_through_sudo(invocation), None)
    os._exit(_run_command(*launched, options, command, invocation, receipt_file))


def _launch(
    options: argparse.Namespace, command: list[str], invocation: Invocation
) -> tuple[SessionConnection, int | None]:
    """All that needs root. Returns the supervisor's pid too, if it started one."""
    from fumehood.linux.identity import named_user
    from fumehood.observer.receipt.text import render
    from fumehood.session.client.caller import lift_own_limits
    from fumehood.session.client.runner import say
    from fumehood.session.client.terminal import may_share_terminal
    from fumehood.session.supervisor.launch import RunRequest, launch

    caller = invocation.caller
    rule_sources, implied_preset = gather_rules(options, caller, command)
    if implied_preset:
        say(f"fumehood: using the preset {implied_preset}; any --preset or --policy takes its place\n")
    request = RunRequest(
        command=command,
        rules=rule_sources,
        owner=named_user(options.user) if options.user else caller.user,
        labels=dict(options.label),
        max_log=options.max_log,
        notify=options.notify or caller.environment.get("FUMEHOOD_NOTIFY"),
        describe=partial(render, brief=False),
        while_waiting=bool if invocation.caller_channel else _import_for_the_receipt,
        snapshot=_progress(quiet=options.quiet) if options.snapshot else None,
        **{name: getattr(options, name) for name in ("backend", "name", "profile", "keep", "reuse", "audit")},
    )
    client_pid = caller.pid if invocation.caller_channel else os.getpid()
    shares = not options.keep and may_share_terminal(caller, request.owner.uid, client_pid)
    handed_in = {number: each for number, each in caller.descriptors.items() if shares or not os.isatty(each)}
    lift_own_limits()
    launched = launch(invocation.state(options), caller._replace(descriptors=handed_in), request)
    for gap in launched.gaps:
        say(f"fumehood: {printable(gap.text)}\n")
    shares &= launched.connection.may_share_terminal
    return launched.connection._replace(may_share_terminal=shares), launched.supervisor_pid


def _import_for_the_receipt() -> None:
    """While the session is built. Later the installation may be out of the caller's reach, or replaced."""
    for module in _FOR_THE_RECEIPT:
        importlib.import_module(module)


def _progress(*, quiet: bool) -> Progress:
    from fumehood.session.client.progress import snapshot_progress

    return partial(snapshot_progress, quiet=quiet)


def _launch_through_sudo(invocation: Invocation) -> SessionConnection:
    """sudo has gone before the command starts, so it stands in the way of no signal, pipe or key."""
    sudo = invocation.call_sudo()
    from fumehood.session.client.runner import SessionConnection

    _import_for_the_receipt()
    answer = sudo.channel.receive()
    status = sudo.wait()
    if answer.kind != "admission":
        raise SystemExit(status or EXIT_FAILED)
    return SessionConnection.handed(answer)


def _run_command(
    connection: SessionConnection,
    supervisor_pid: int | None,
    options: argparse.Namespace,
    command: list[str],
    invocation: Invocation,
    receipt_file: ReceiptFile | None,
) -> int:
    from fumehood.linux.identity import become
    from fumehood.observer.log.abridged import abridged
    from fumehood.observer.log.reader import LogReader
    from fumehood.observer.receipt.fold import fold_receipt
    from fumehood.observer.receipt.text import render
    from fumehood.session.client.runner import CommandRunner, say

    _import_for_the_receipt()
    runner = CommandRunner(connection, invocation.caller, command)
    if invocation.is_root():
        become(invocation.caller.user)
    outcome = runner.wait()
    if receipt_file or options.fail_on or not options.quiet:
        with open(connection.log, "rb") as log:
            name, stretches = f"the log of session {connection.session}", outcome.file_stretches
            reader = abridged(log.fileno(), stretches, name) if stretches else LogReader(log, name)
            receipt = fold_receipt(reader, is_supervised=outcome.is_supervised)
        if not options.quiet:
            say(render(receipt, brief=True))
        if receipt_file:
            receipt_file.write(receipt)
        if outcome.status == 0 and (met := _conditions_met(receipt).intersection(options.fail_on)):
            say(f"fumehood: exiting with {EXIT_FAIL_ON} for --fail-on {','.join(sorted(met))}\n")
            outcome = outcome._replace(status=EXIT_FAIL_ON)
    if not outcome.is_supervised:
        _await_supervisor(connection, supervisor_pid)
    return outcome.leave()


def _await_supervisor(connection: SessionConnection, child: int | None) -> None:
    """So that nothing is left when `run` returns. After sudo, the supervisor is no child of ours."""
    while connection.supervisor.receive().kind != "closed":
        pass
    if child:
        with suppress(ChildProcessError):
            os.waitpid(child, 0)
