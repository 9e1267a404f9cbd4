"""What each command is given: a parser, and who called with which arguments."""

from __future__ import annotations

import argparse
import json
import os
import sys
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

from fumehood.base.errors import FumehoodError
from fumehood.base.files import say
from fumehood.base.text import json_text
from fumehood.base.units import parse_duration, parse_size
from fumehood.state.folder import StateFolder, Summary

if TYPE_CHECKING:
    import socket

    from fumehood.protocol.channel import Channel
    from fumehood.protocol.messages import FromRoot, ToRoot
    from fumehood.session.client.caller import Caller
    from fumehood.session.client.root_link import NotServedError, RootLink
    from fumehood.session.client.sudo import Sudo

HANDOFF_FLAG = "--for-caller"
_ENABLE_SERVICE = "Or have an administrator start the service, `fumehood serve`, and add you to its group."


class _Formatter(argparse.HelpFormatter):
    def __init__(self, prog: str) -> None:
        # Asking for the terminal's width would cost each start an import.
        super().__init__(prog, max_help_position=30, width=100)


class Parser(argparse.ArgumentParser):
    def __init__(self, name: str, summary: str) -> None:
        description = f"{summary[0].upper()}{summary[1:]}."
        super().__init__(
            f"fumehood {name}", description=description, formatter_class=_Formatter, allow_abbrev=False
        )
        self.command = name
        self.add_argument(
            "--state-dir",
            type=not_empty,
            metavar="DIR",
            help="default: $FUMEHOOD_STATE_DIR, or /var/lib/fumehood",
        )

    def format_help(self) -> str:
        from fumehood.cli.help import examples

        return super().format_help() + examples(self.command)

    def error(self, message: str) -> NoReturn:
        raise FumehoodError(message, f"See `{self.prog} --help`.")

    def add_json(self) -> None:
        self.add_argument("--json", action="store_true", help="print one JSON document")

    def add_session(self, nargs: str | None = None) -> None:
        self.add_argument(
            "session",
            nargs=nargs,
            metavar="SESSION",
            help="an id, a unique prefix of one, a name, `last` or `here`",
        )


def not_empty(text: str) -> str:
    """An unset shell variable must not mean the default."""
    if not text:
        raise argparse.ArgumentTypeError("it is empty")
    return text


def duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def size(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def print_json(value: object) -> None:
    print(json_text(value, json.JSONEncoder(indent=2 if sys.stdout.isatty() else None).encode))


class Invocation:
    def __init__(self, arguments: list[str], service: socket.socket | None = None) -> None:
        self.arguments = arguments
        self.service = service  # a connection that still awaits its "hello"
        # To the caller's own process, if that one called sudo for this.
        self.caller_channel: Channel[FromRoot, ToRoot] | None = None

    @classmethod
    def taken_over(cls, reference: str) -> Invocation:
        from fumehood.session.client.sudo import take_over

        arguments, caller, caller_channel = take_over(reference)
        invocation = cls(arguments)
        invocation.caller, invocation.caller_channel = caller, caller_channel
        return invocation

    @cached_property
    def caller(self) -> Caller:
        """Needs Linux."""
        from fumehood.session.client.caller import find_caller

        return find_caller()

    @property
    def _came_through_sudo(self) -> bool:
        return sys.platform == "linux" and os.getuid() == 0 and "SUDO_UID" in os.environ

    def parse(self, parser: Parser) -> argparse.Namespace:
        return parser.parse_args(self.arguments[1:])

    def parse_with_command(self, parser: Parser) -> tuple[argparse.Namespace, list[str]]:
        words = self.arguments[1:]
        cut = words.index("--") if "--" in words else None
        if cut is None:
            self._explain_missing_dashes(parser, words)
        options, strays = parser.parse_known_args(words[:cut])
        if strays and not strays[0].startswith("-"):
            self._explain_missing_dashes(parser, words[:cut])
        if strays:
            parser.error(f"unrecognized arguments: {' '.join(strays)}")
        if not words[cut + 1 :]:
            raise _no_command(parser)
        return options, words[cut + 1 :]

    def _explain_missing_dashes(self, parser: Parser, words: list[str]) -> NoReturn:
        import shlex

        # Takes the command whole, so that its --help is not mistaken for ours.
        parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
        command = parser.parse_args(words).command
        if not command:
            raise _no_command(parser)
        cut = 1 + len(words) - len(command)
        mended = shlex.join(["fumehood", *self.arguments[:cut], "--", *self.arguments[cut:]])
        raise FumehoodError("`--` must stand before the command", f"Try: {mended}")

    def state(self, options: argparse.Namespace) -> StateFolder:
        return StateFolder.chosen(
            options.state_dir, self.caller.environment if self._came_through_sudo else os.environ
        )

    def find(self, state: StateFolder, reference: str, *, to_read: bool = False) -> Summary:
        """`sudo fumehood` has root's sight, but `last` and `here` are still the caller's own."""
        is_callers_view = self._came_through_sudo and (
            reference in ("last", "here") or self.caller_channel is not None
        )
        if is_callers_view:
            return state.find(reference, self.caller.user.uid)
        return state.find(reference, os.getuid(), any_readable=to_read)

    def sudo_user(self) -> str | None:
        """For a supervisor, which sees only that root is calling."""
        return os.environ.get("SUDO_USER") if self._came_through_sudo else None

    def is_root(self) -> bool:
        if sys.platform != "linux":
            raise FumehoodError("sessions need Linux", "Run it on a Linux host. Records open anywhere.")
        return os.geteuid() == 0

    def call_sudo(self, unserved: NotServedError | None = None) -> Sudo:
        """`unserved` is given for what the service could have done."""
        from fumehood.session.client.sudo import Sudo

        declined = unserved.reason if unserved else None
        # sudo may be about to ask for a password that they need not have.
        if is_told := declined and sys.stderr.isatty():
            say(FumehoodError(f"{declined.cause}; trying sudo", declined.fix).lines())
        try:
            return Sudo(self.arguments, HANDOFF_FLAG, self.caller)
        except FumehoodError as error:
            if unserved is None or is_told:
                raise
            if declined is None:
                raise FumehoodError(error.cause, f"{error.fix} {_ENABLE_SERVICE}") from None
            raise FumehoodError(f"{declined.cause}; {error.cause}", declined.fix) from None

    def root_link(self, state: StateFolder) -> RootLink:
        """For a verb that starts no session. Without root or the service, sudo runs this command anew."""
        from fumehood.session.client.root_link import NotServedError, RootLink

        self.is_root()
        try:
            link = RootLink.open(self.caller, self.caller.user, state, "upkeep")
            link.await_welcome()
        except NotServedError as error:
            sys.exit(self.call_sudo(error).wait())
        return link

    def require_root(self) -> None:
        """Returns only in a process that is root."""
        if not self.is_root():
            sys.exit(self.call_sudo().wait())


def _no_command(parser: Parser) -> FumehoodError:
    return FumehoodError("no command was given", f"Put it last, as in `{parser.prog} ... -- make test`.")
