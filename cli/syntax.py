"""What each command takes, read from its real parser. Completion and the man pages are made from it."""

import argparse
import importlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NoReturn

from fumehood.cli.invocation import Invocation, Parser
from fumehood.cli.main import COMMANDS


class _ReadyError(BaseException):
    """No Exception, so that a command which catches all of those lets it pass."""


class Syntax(Parser):
    """A command builds its parser in `main`. This one stops `main` where it would begin to parse."""

    takes_command = False  # after `--`

    def parse_known_args(self, *_: object, **__: object) -> NoReturn:
        raise _ReadyError

    parse_known_intermixed_args = parse_known_args

    @property
    def arguments(self) -> list[argparse.Action]:
        return [action for action in self._actions if action.help != argparse.SUPPRESS]

    def help_of(self, action: argparse.Action) -> str:
        return (action.help or "") % {**vars(action), "prog": self.prog}


class _DryInvocation(Invocation):
    def parse_with_command(self, parser: Parser) -> NoReturn:
        assert isinstance(parser, Syntax)
        parser.takes_command = True
        raise _ReadyError


def subcommands(command: str) -> Mapping[str, str]:
    """The words that may follow, each with its summary. `fumehood` itself is the command with no name."""
    if not command:
        return COMMANDS
    return getattr(importlib.import_module(_module_name(command)), "SUBCOMMANDS", {})


def all_commands(group: str = "") -> Iterator[str]:
    """The group, and all beneath it."""
    yield group
    for word in subcommands(group):
        yield from all_commands(f"{group} {word}".strip())


def summary_of(command: str) -> str:
    group, _, word = command.rpartition(" ")
    return subcommands(group)[word]


def syntax_of(command: str) -> Syntax:
    """For a command that has no subcommands."""
    syntax = Syntax(command, summary_of(command))
    with suppress(_ReadyError):
        # With --help, so that a command which went past this parser would still do nothing.
        importlib.import_module(_module_name(command)).main(syntax, _DryInvocation([command, "--help"]))
    return syntax


def _module_name(command: str) -> str:
    return f"fumehood.cli.commands.{command.replace(' ', '_')}"
