"""An agent's rule on a command's first words, as a command rule."""

import re
from collections.abc import Sequence
from typing import Literal

from fumehood.policy.command_syntax import PROGRAMS, UNKNOWN
from fumehood.policy.commands import normal_form
from fumehood.policy.importers.draft import Draft

CommandField = Literal["deny_commands", "ask_commands"]

NEEDED_OR_BUILT_IN = "Left out: the agent needs this program, or the shell has it built in."
_NEEDED_PROGRAMS = frozenset({"bash", "claude", "codex", "dash", "env", "node", "sh", "zsh"})
_SHELL_BUILTINS = frozenset(
    {"alias", "cd", "command", "echo", "eval", "exec", "export", "history", "kill", "printf", "pwd"}
    | {"read", "set", "source", "test", "trap", "ulimit", "umask", "unset"}
)
_MAX_WORDS = 12
_PROGRAM = re.compile(r"(?=.{1,255}\Z)(?:[\w.+-]*+/)*+\w[\w.+-]*+")
_PART = r"(?:[a-z]{1,15}+\d{0,2}+|[A-Z]{1,6}+|\d{1,4}+)"
# A policy is printed and shared, so a word that could be a token or a password stays out of it.
_PLAIN = re.compile(rf"(?=.{{1,48}}\Z)(?:-[A-Za-z0-9]{{1,4}}|(?:--)?[./]*+(?:{_PART}(?:[-_./:=]++|\Z))*+)")


def is_needed(words: Sequence[str]) -> bool:
    """Whether a rule on these would stop the agent itself, or never see the command."""
    is_general = all(word.startswith("-") for word in words[1:])
    return words[0] in _SHELL_BUILTINS or (is_general and words[0].rpartition("/")[2] in _NEEDED_PROGRAMS)


def add_command(field: CommandField, words: Sequence[str], key: str, draft: Draft) -> bool:
    """False if it was left out, which a notice then says."""
    if not words or len(words) > _MAX_WORDS or not _are_plain(words):
        draft.wider(
            "Left out: only a few plain words become a command rule, with no wildcard among them, no shell "
            "syntax and nothing that could be a secret. Write these by hand.",
            key,
        )
        return False
    if is_needed(words):
        draft.wider(NEEDED_OR_BUILT_IN, key)
        return False
    draft.add(field, normal_form(" ".join(words)))
    draft.narrower("A command rule also holds in scripts, behind global options and for the agent's own use.")
    if field == "ask_commands":
        draft.narrower("These wait for `fumehood asks approve`, even after a yes to the agent's prompt.", key)
    return True


def _are_plain(words: Sequence[str]) -> bool:
    has_long_options = not PROGRAMS.get(words[0].rpartition("/")[2], UNKNOWN).clusters
    arguments = (
        word.removeprefix("-") if has_long_options and word[1:2] != "-" else word for word in words[1:]
    )
    return bool(_PROGRAM.fullmatch(words[0])) and all(map(_PLAIN.fullmatch, arguments))
