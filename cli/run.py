"""fumehood run"""

import argparse
import os
import re
import sys
from contextlib import suppress

from fumehood.base.status import EXIT_FAIL_ON
from fumehood.base.text import Json, has_raw_bytes, printable
from fumehood.cli.invocation import Invocation, Parser, duration
from fumehood.enforce.policy.model import Request

_CONDITIONS = ("denied", "incomplete", "leftovers")
_WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_MAX_LABEL_VALUE = 1024
_PATH_RULES = (
    ("--root", "roots", "DIR", "a workspace root; default: the git top level, else the current folder"),
    ("--allow-write", "allow_write", "PATH", "writable, but no workspace: a cache, an agent's own state"),
    ("--allow-socket", "allow_sockets", "PATH", "a Unix socket, or a folder of them, that may be reached"),
    ("--deny-socket", "deny_sockets", "PATH", "one that may not, whatever else allows it"),
    ("--deny-exec", "deny_exec", "PROGRAM", "may not run: a path, a folder, or a name on PATH"),
    ("--only-exec", "only_exec", "PROGRAM", "only these may run"),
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


def _conditions(text: str) -> list[str]:
    conditions = [word.strip() for word in text.split(",")]
    for word in conditions:
        if word not in _CONDITIONS:
            raise argparse.ArgumentTypeError(f"'{word}' is none of {', '.join(_CONDITIONS)}")
    return conditions


def _add_arguments(parser: Parser) -> None:
    parser.usage = "fumehood run [RULES] [OPTIONS] -- COMMAND..."
    rule = parser.add_argument_group("rules (each may repeat)").add_argument
    for flag, field, metavar, text in _PATH_RULES:
        rule(flag, dest=field, metavar=metavar, action="append", default=[], help=text)
    option = parser.add_argument
    option("--timeout", type=duration, metavar="D", help="end the session after 90, 90s, 5m, 2h or 7d")
    option("--name", type=_name, help="a name to use in place of the id")
    option("--profile", type=_word, default="default", help="a label for metrics and the reaper")
    option("--label", type=_label, action="append", default=[], metavar="K=V", help="kept in the record")
    option("--user", help="run as this user; the environment stays the caller's")
    option("--backend", choices=("auto", "bpf-lsm", "namespace"), default="auto")
    option("--keep", action="store_true", help="leave background processes running, until `fumehood stop`")
    option("--reuse", action="store_true", help="with --keep and --name: join that session if it is live")
    option("--quiet", action="store_true", help="print no receipt")
    option("--receipt", metavar="FILE", help="write the receipt there as JSON")
    option(
        "--fail-on",
        type=_conditions,
        action="extend",
        default=[],
        metavar="LIST",
        help=f"exit {EXIT_FAIL_ON}, not 0, on any of: {','.join(_CONDITIONS)}",
    )


def _conditions_met(receipt: Json) -> set[str]:
    facts = {
        "denied": receipt["denied"],
        "incomplete": not receipt["complete"],
        "leftovers": receipt["leftovers"],
    }
    return {condition for condition, is_met in facts.items() if is_met}


def _say(text: str) -> None:
    """The terminal or the pipe may have gone, and the status still has to be right."""
    with suppress(OSError):
        os.write(2, text.encode(sys.stderr.encoding, "backslashreplace"))


def main(parser: Parser, invocation: Invocation) -> int:
    _add_arguments(parser)
    options, command = invocation.parse_with_command(parser)
    if options.reuse and not (options.keep and options.name):
        parser.error("--reuse needs --keep and --name")
    if options.timeout == 0:
        parser.error("--timeout must be more than zero")
    invocation.require_root()
    return _run(options, command, invocation)


def _run(options: argparse.Namespace, command: list[str], invocation: Invocation) -> int:
    from fumehood.cli.receipt_file import ReceiptFile
    from fumehood.cli.receipt_text import render
    from fumehood.linux.identity import become
    from fumehood.observer.log_reader import LogReader
    from fumehood.observer.receipt import fold_receipt
    from fumehood.session.caller import named_user
    from fumehood.session.client import Attendance
    from fumehood.session.launch import Wish, launch

    caller, state = invocation.caller, invocation.state(options)
    paths: Json = {field: tuple(getattr(options, field)) for _, field, _, _ in _PATH_RULES}
    wish = Wish(
        command=command,
        rules=Request(**paths, timeout=options.timeout),
        owner=named_user(options.user) if options.user else caller.user,
        labels=dict(options.label),
        **{name: getattr(options, name) for name in ("backend", "name", "profile", "keep", "reuse")},
    )
    receipt_file = ReceiptFile(options.receipt, caller) if options.receipt else None
    admission, supervisor_pid, gaps = launch(state, caller, wish)
    become(caller.user)
    for gap in gaps:
        _say(f"fumehood: {printable(gap.text)}\n")

    outcome = Attendance(admission, caller, command).attend()
    status = outcome.status
    if receipt_file or options.fail_on or not options.quiet:
        with open(admission.log, "rb") as log:
            receipt = fold_receipt(
                LogReader(log, state.log(admission.session)), is_supervised=outcome.is_supervised
            )
        if not options.quiet:
            _say(render(receipt, brief=True))
        if receipt_file:
            receipt_file.write(receipt)
        if status == 0 and (met := _conditions_met(receipt).intersection(options.fail_on)):
            _say(f"fumehood: exiting with {EXIT_FAIL_ON} for --fail-on {','.join(sorted(met))}\n")
            status = EXIT_FAIL_ON
    if supervisor_pid and not outcome.is_supervised:
        with suppress(ChildProcessError):
            os.waitpid(supervisor_pid, 0)
    return status
