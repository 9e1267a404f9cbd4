"""fumehood run"""

from __future__ import annotations

import argparse
import importlib
import os
from typing import TYPE_CHECKING

from fumehood.base.files import say
from fumehood.base.status import EXIT_FAIL_ON, EXIT_FAILED
from fumehood.base.text import printable
from fumehood.cli.invocation import Invocation, Parser, not_empty
from fumehood.cli.rule_flags import add_rule_flags, rules_in_flags
from fumehood.cli.session_flags import add_session_flags
from fumehood.state.folder import StateFolder

if TYPE_CHECKING:
    import socket

    from fumehood.protocol.channel import Channel
    from fumehood.protocol.messages import FromRoot, ToRoot
    from fumehood.session.client.caller import Caller
    from fumehood.session.client.connection import SessionConnection
    from fumehood.session.client.request import RunRequest
    from fumehood.session.client.sudo import Sudo


_CONDITIONS = ("denied", "incomplete", "leftovers", "flagged", "secrets", "stale-tests")
# What each needs of --record-reads. The higher one comes last.
_READS_NEEDED = {"secrets": ("secrets", "roots", "all"), "stale-tests": ("roots", "all")}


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
    option(
        "--notify",
        type=not_empty,
        metavar="SCRIPT",
        help="run this shell command for each ask; default: $FUMEHOOD_NOTIFY",
    )
    option(
        "--notify-secrets",
        action="store_true",
        help="run that script for each unexpected read of a secret too",
    )
    add_session_flags(parser)
    option("--user", type=not_empty, help="run as this user; the environment stays the caller's")
    option("--keep", action="store_true", help="leave background processes running, until `fumehood stop`")
    option("--reuse", action="store_true", help="with --keep and --name: join that session if it is live")
    option("--quiet", action="store_true", help="print no receipt")
    option("--receipt", type=not_empty, metavar="FILE", help="write the receipt there as JSON; `-` is stdout")
    option("--summary", type=not_empty, metavar="FILE", help="add the receipt to that file as Markdown")
    option(
        "--fail-on",
        type=_conditions,
        action="extend",
        default=[],
        metavar="LIST",
        help=f"exit {EXIT_FAIL_ON}, not 0, on any of: {','.join(_CONDITIONS)}",
    )


def _settle_reads(parser: Parser, options: argparse.Namespace) -> None:
    """A check that could never fail would only look like one."""
    given = options.record_reads
    needs = [("--notify-secrets", _READS_NEEDED["secrets"])] * options.notify_secrets
    needs += (
        (f"--fail-on {name}", levels) for name, levels in _READS_NEEDED.items() if name in options.fail_on
    )
    for asker, levels in needs:
        if given and given not in levels:
            parser.error(f"{asker} needs --record-reads {levels[0]} or more")
        options.record_reads = given or levels[0]


def parse(parser: Parser, invocation: Invocation) -> tuple[argparse.Namespace, RunRequest]:
    _add_arguments(parser)
    options, command = invocation.parse_with_command(parser)
    if options.reuse and not (options.keep and options.name):
        parser.error("--reuse needs --keep and --name")
    _settle_reads(parser, options)
    invocation.is_root()
    if options.notify_secrets and not (
        options.notify or invocation.caller.environment.get("FUMEHOOD_NOTIFY")
    ):
        parser.error("--notify-secrets needs --notify or $FUMEHOOD_NOTIFY")
    return options, _request(options, command, invocation)


def main(parser: Parser, invocation: Invocation) -> int:
    if invocation.caller_channel:
        return _launch_for_caller(invocation.caller_channel, invocation.caller)
    options, request = parse(parser, invocation)

    from fumehood.session.client.caller import check_descriptors, current_folder
    from fumehood.session.client.root_link import NotServedError

    caller = invocation.caller
    check_descriptors(caller)
    current_folder()  # if that has been removed, say so before a file is blamed
    receipt_file = summary_file = None
    if options.receipt:
        from fumehood.cli.receipt_file import ReceiptFile

        receipt_file = ReceiptFile(options.receipt, caller)
    if options.summary:
        from fumehood.cli.summary_file import SummaryFile

        summary_file = SummaryFile(options.summary, caller)
    try:
        connection = start_session(request, caller, os.getpid(), invocation.service)
    except NotServedError as error:
        sudo = invocation.call_sudo(error)
        sudo.channel.send({"kind": "start", "request": request.to_json()})
        _import_the_rest()
        connection = _handed_over(sudo)
    from fumehood.cli.foreground import Reporting, run_in_foreground

    reporting = Reporting(options.quiet, receipt_file, summary_file, options.fail_on)
    return run_in_foreground(connection, caller, request.command, reporting)


def _import_the_rest() -> None:
    """While root works. Later the installation may be out of the caller's reach, or replaced."""
    importlib.import_module("fumehood.cli.foreground")


def _request(options: argparse.Namespace, command: list[str], invocation: Invocation) -> RunRequest:
    from fumehood.linux.identity import named_user
    from fumehood.session.client.request import RunRequest

    return RunRequest(
        command=tuple(command),
        owner=named_user(options.user) if options.user else invocation.caller.user,
        state_folder=invocation.state(options).path,
        rules=rules_in_flags(options),
        policy_files=tuple(options.policy),
        with_saved=not options.no_saved,
        backend=options.backend,
        name=options.name,
        profile=options.profile,
        labels=tuple(options.label),
        keep=options.keep,
        reuse=options.reuse,
        audit=options.audit,
        snapshot=options.snapshot,
        quiet=options.quiet,
        max_log=options.max_log,
        notify=options.notify or invocation.caller.environment.get("FUMEHOOD_NOTIFY"),
        notify_secrets=options.notify_secrets,
    )


def start_session(
    request: RunRequest, caller: Caller, client_pid: int, service: socket.socket | None = None
) -> SessionConnection:
    """Raises NotServedError."""
    from fumehood.session.client.root_link import RootLink

    state = StateFolder(request.state_folder)
    link = RootLink.open(caller, request.owner, state, request.purpose, request.profile, service)
    from fumehood.linux.limits import lift_own_limits
    from fumehood.session.client.caller import may_share_terminal
    from fumehood.session.client.launch import launch

    # A child of the service cannot be a job on the caller's terminal.
    shares = (
        bool(link.child) and not request.keep and may_share_terminal(caller, request.owner.uid, client_pid)
    )
    handed_in = {number: each for number, each in caller.descriptors.items() if shares or not os.isatty(each)}
    lift_own_limits()
    meanwhile = _import_the_rest if client_pid == os.getpid() else bool
    connection, warnings = launch(request, caller._replace(descriptors=handed_in), link, meanwhile)
    for gap in warnings:
        say(f"fumehood: {printable(gap.text)}\n")
    shares &= connection.terms["may_share_terminal"]
    return connection._replace(terms={**connection.terms, "may_share_terminal": shares})


def _launch_for_caller(channel: Channel[FromRoot, ToRoot], caller: Caller) -> int:
    """Root's part under sudo. It is gone before the command starts, and so in the way of no signal or key."""
    from fumehood.session.client.request import RunRequest

    if (message := channel.receive())["kind"] != "start":
        raise channel.error_for(message, "caller")
    request = RunRequest.from_json(message["request"])
    # The caller may have lacked the right to follow a link on the way there.
    request = request._replace(state_folder=os.path.realpath(request.state_folder))
    connection = start_session(request, caller, caller.pid)
    channel.send(connection.terms, connection.descriptors())
    return 0


def _handed_over(sudo: Sudo) -> SessionConnection:
    from fumehood.session.client.connection import SessionConnection

    answer, descriptors = sudo.channel.receive_with_descriptors()
    status = sudo.wait()
    if answer["kind"] != "admitted":
        raise SystemExit(status or EXIT_FAILED)
    return SessionConnection.adopt(answer, descriptors)
