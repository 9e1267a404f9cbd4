"""An agent's rule on a command, as command rules.

First words become a plain rule, which also knows the command in its other spellings. Where that would refuse
a different command, or miss one that the source names, a pattern carries the source as it is.
"""

import re
from collections.abc import Sequence
from typing import Literal

from fumehood.policy.command_syntax import LAUNCHERS, PROGRAMS, UNKNOWN
from fumehood.policy.commands import normal_form, program_of
from fumehood.policy.importers.draft import Draft

CommandField = Literal["deny_commands", "ask_commands"]

NEEDED_OR_BUILT_IN = "Left out: the agent needs this program, or the shell has it built in."
_NOT_PLAIN = (
    "Left out: a command rule takes a program's whole name and a few plain words, with no shell syntax and "
    "nothing that could be a secret. Write these by hand."
)
# These an agent needs even without arguments: Claude Code runs a bare `env` at its start.
_NEEDED_BARE = frozenset({"claude", "codex", "env"})
_NEEDED_PROGRAMS = _NEEDED_BARE | {"bash", "dash", "node", "sh", "zsh"}
_SHELL_BUILTINS = frozenset(
    {"alias", "cd", "command", "echo", "eval", "exec", "export", "history", "kill", "printf", "pwd"}
    | {"read", "set", "source", "test", "trap", "ulimit", "umask", "unset"}
    | {"builtin", "declare", "false", "time", "true", "type", "typeset"}
)
_MAX_WORDS = 12
_PROGRAM = re.compile(r"(?=.{1,255}\Z)(?:[\w.+-]*+/)*+\w[\w.+-]*+")
_PART = r"(?:[a-z]{1,15}+\d{0,2}+|[A-Z]{1,6}+|\d{1,4}+)"
# A policy is printed and shared, so a word that could be a token or a password stays out of it.
_PLAIN = re.compile(
    rf"(?=.{{1,48}}\Z)(?:-[A-Za-z0-9]{{0,4}}|(?:--)?[./+:_=]*+(?:{_PART}(?:[-_./:=+~^]++|\Z))*+)"
)


def is_needed(words: Sequence[str], draft: Draft) -> bool:
    """Whether a rule on these first words would stop the agent itself, or never see the command."""
    name = _name(words)
    # A wildcard could match the script that the agent hands its shell.
    is_general = all(word.startswith("-") for word in words[1:]) or any("*" in word for word in words)
    return words[0] in _SHELL_BUILTINS or (is_general and name in _NEEDED_PROGRAMS | draft.needed_programs)


def add_prefix(field: CommandField, words: Sequence[str], key: str, draft: Draft) -> bool:
    """For a rule on each command that begins with these words. False if it was left out, with a notice."""
    if not _are_plain(words) or any("*" in word for word in words):
        draft.wider(_NOT_PLAIN, key)
        return False
    if is_needed(words, draft):
        draft.wider(NEEDED_OR_BUILT_IN, key)
        return False
    if _place_matters(words):
        return add_pattern(field, [*words, "*"], key, draft)
    _add(field, " ".join(words), key, draft)
    if words[1:]:
        draft.narrower("These also match in another spelling, or with other words between theirs.", key)
    return True


def add_pattern(field: CommandField, words: Sequence[str], key: str, draft: Draft) -> bool:
    """The same for a rule on the whole command, in which `*` is any text."""
    if not _are_plain(words):
        draft.wider(_NOT_PLAIN, key)
        return False
    if is_needed(words, draft) and (words[1:] or _name(words) in _NEEDED_BARE | _SHELL_BUILTINS):
        draft.wider(NEEDED_OR_BUILT_IN, key)
        return False
    _add(field, f"{words[0]} ({' '.join(words[1:])})", key, draft)
    if "/*" in words:
        draft.narrower("In these, /* is any absolute path, as a script may use for its temporary files.", key)
    return True


def _add(field: CommandField, spelling: str, key: str, draft: Draft) -> None:
    draft.add(field, normal_form(spelling))
    draft.narrower(
        "A command rule also holds in scripts, for the agent's own use, behind global options and for each "
        "program of that name, wherever it lies."
    )
    draft.wider("A command rule sees the arguments once the shell has expanded them, not as they were typed.")
    if field == "ask_commands":
        draft.narrower("These wait for `fumehood asks approve`, even after a yes to the agent's prompt.", key)


def _place_matters(words: Sequence[str]) -> bool:
    """A plain rule ignores `--`, and would take the -c of `git switch -c` for that of `git -c`."""
    if "--" in words:
        return True
    program, subcommands = program_of(" ".join(words))
    is_known = program in LAUNCHERS or program.startswith("python") or program in PROGRAMS
    has_subcommands = is_known and PROGRAMS.get(program, UNKNOWN).has_subcommands
    return has_subcommands and not subcommands and len(words) > 1


def _name(words: Sequence[str]) -> str:
    return words[0].rpartition("/")[2]


def _are_plain(words: Sequence[str]) -> bool:
    if not 0 < len(words) <= _MAX_WORDS or not _PROGRAM.fullmatch(words[0]):
        return False
    has_long_options = not PROGRAMS.get(_name(words), UNKNOWN).clusters
    arguments = (
        word.removeprefix("-") if has_long_options and word[1:2] not in ("-", "") else word
        for word in words[1:]
    )
    return all(
        0 < len(word) <= 64 and all(map(_PLAIN.fullmatch, filter(None, word.split("*"))))
        for word in arguments
    )
