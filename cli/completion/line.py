"""Finds what a command line's last word is for, by the command's real parser."""

import argparse
import os
import shlex
from contextlib import suppress

from fumehood.cli.completion.values import Offer, Typed, values_of
from fumehood.cli.syntax import Syntax, subcommands, syntax_of

_STATE_FLAG = "--state-dir"


def complete(line: str) -> Offer:
    """`line` ends at the cursor."""
    *words, current = _split(line)
    if current.startswith("--") and "=" in current and "--" not in words:
        flag, _, current = current.partition("=")
        words.append(flag)
    command, state_dir = "", None
    while following := subcommands(command):
        if not words:
            return _group_offer(command, current)
        word = words.pop(0)
        if word == _STATE_FLAG:
            if not words:
                return Offer(shell_adds="folders")
            state_dir = words.pop(0)
        elif word.startswith(f"{_STATE_FLAG}="):
            state_dir = word.partition("=")[2]
        elif word in following:
            command = f"{command} {word}".strip()
        else:
            return Offer()
    return _command_offer(syntax_of(command), words, current, state_dir)


def _split(line: str) -> list[str]:
    """The words after the program's. The last is at the cursor, and may be empty or in open quotes."""
    for closing in ("", "'", '"'):
        with suppress(ValueError):
            *words, current = shlex.split(f"{line}\0{closing}")
            return [*words[1:], current.removesuffix("\0")]
    return [""]


def _group_offer(group: str, current: str) -> Offer:
    if not current.startswith("-"):
        return Offer(subcommands(group))
    flags = {"--help": "list the commands", _STATE_FLAG: "where the records are"}
    return Offer(flags if group else {**flags, "--version": "print the version"})


def _command_offer(syntax: Syntax, words: list[str], current: str, state_dir: str | None) -> Offer:
    if syntax.takes_command and "--" in words:
        return Offer(shell_adds="command")
    flags = {flag: action for action in syntax.arguments for flag in action.option_strings}
    given: list[str] = []
    awaiting: argparse.Action | None = None
    takes_flags = True
    for word in words:
        is_flag = takes_flags and word.startswith("-") and word != "-"
        if is_flag:
            flag, has_value, word = word.partition("=")
            takes_flags = flag != "--"
            awaiting = flags[flag] if flag in flags and flags[flag].nargs != 0 else None
            if not (has_value and awaiting):
                continue
        if awaiting is None:
            given.append(word)
        elif _STATE_FLAG in awaiting.option_strings:
            state_dir = word
        awaiting = None

    # The shell has expanded nothing yet, and nothing on the line may be run.
    state_dir = state_dir and os.path.expanduser(os.path.expandvars(state_dir))
    typed = Typed(syntax.command, given, current, state_dir)
    if awaiting and not (awaiting.nargs == "?" and current.startswith("-")):
        return values_of(awaiting, typed)
    positional = _next_positional(syntax, len(given))
    if positional and not (takes_flags and current.startswith("-")):
        return values_of(positional, typed)
    offered = {flag: syntax.help_of(action) for flag, action in flags.items() if flag.startswith("--")}
    if syntax.takes_command and not positional:
        offered["--"] = "the command follows"
    return Offer(offered if takes_flags else {})


def _next_positional(syntax: Syntax, given: int) -> argparse.Action | None:
    positionals = (action for action in syntax.arguments if not action.option_strings)
    return next(
        (each for at, each in enumerate(positionals) if at == given or each.nargs in ("*", "+")), None
    )
