"""What each command is given: a parser, and who called with which arguments."""

import argparse
import json
import os
import re
import sys
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

from fumehood.base.errors import FumehoodError
from fumehood.base.text import portable
from fumehood.session.state import StateFolder, Summary

if TYPE_CHECKING:
    from fumehood.session.caller import Caller

HANDOFF_FLAG = "--for-caller"
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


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
        self.add_argument(
            "--state-dir", metavar="DIR", help="default: $FUMEHOOD_STATE_DIR, or /var/lib/fumehood"
        )

    def error(self, message: str) -> NoReturn:
        raise FumehoodError(message, f"See `{self.prog} --help`.")

    def add_json(self) -> None:
        self.add_argument("--json", action="store_true", help="print one JSON document")

    def add_session(self) -> None:
        self.add_argument(
            "session", metavar="SESSION", help="an id, a unique prefix of one, a name, or `last`"
        )


def duration(text: str) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd]?)", text.strip().lower())
    if not match:
        raise argparse.ArgumentTypeError(f"'{text}' is not a duration such as 90, 90s, 5m, 2h or 7d")
    return float(match[1]) * _SECONDS[match[2]]


def print_json(value: object) -> None:
    print(json.dumps(portable(value), indent=2 if sys.stdout.isatty() else None))


class Invocation:
    def __init__(self, arguments: list[str]) -> None:
        self.arguments = arguments

    @classmethod
    def taken_over(cls, reference: str) -> "Invocation":
        from fumehood.session.sudo import take_over

        arguments, caller = take_over(reference)
        invocation = cls(arguments)
        invocation.caller = caller
        return invocation

    @cached_property
    def caller(self) -> "Caller":
        """Needs Linux."""
        from fumehood.session.caller import find_caller

        return find_caller()

    @property
    def _came_through_sudo(self) -> bool:
        return sys.platform == "linux" and os.getuid() == 0 and "SUDO_UID" in os.environ

    def parse(self, parser: Parser) -> argparse.Namespace:
        return parser.parse_args(self.arguments[1:])

    def parse_with_command(self, parser: Parser) -> tuple[argparse.Namespace, list[str]]:
        words = self.arguments[1:]
        cut = words.index("--") if "--" in words else len(words)
        options, strays = parser.parse_known_args(words[:cut])
        if cut < len(words) and strays:
            parser.error(f"unrecognized arguments: {' '.join(strays)}")
        if not words[cut + 1 :]:
            raise FumehoodError(
                "no command follows `--`", f"Put it last, as in `{parser.prog} ... -- make test`."
            )
        return options, words[cut + 1 :]

    def state(self, options: argparse.Namespace) -> StateFolder:
        return StateFolder.chosen(
            options.state_dir, self.caller.environment if self._came_through_sudo else os.environ
        )

    def find(self, state: StateFolder, reference: str) -> Summary:
        """`sudo fumehood` has root's sight, but `last` is still the caller's own."""
        is_callers_view = self._came_through_sudo and (reference == "last" or sys.argv[2:3] == [HANDOFF_FLAG])
        return state.find(reference, self.caller.user.uid if is_callers_view else os.getuid())

    def require_root(self) -> None:
        """Returns only in a process that is root."""
        if sys.platform != "linux":
            raise FumehoodError("sessions need Linux", "Run it on a Linux host. Records open anywhere.")
        if os.geteuid() != 0:
            from fumehood.session.sudo import rerun_as_root

            rerun_as_root(self.arguments, HANDOFF_FLAG)
