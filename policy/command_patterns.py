"""A command rule such as `git (checkout -- *)`, whose arguments must stand as the parentheses have them."""

import fnmatch
import re
from collections.abc import Iterator, Sequence

from fumehood.base.errors import FumehoodError
from fumehood.policy.command_syntax import Syntax

_FORM = re.compile(r"""\s*([^\s'"\\()]+)[ \t]+\((.*)\)\s*""", re.DOTALL)


def split_pattern(spelling: str) -> tuple[str, list[str]] | None:
    """The program and the words in the parentheses. None for a rule of plain words."""
    if not (found := _FORM.fullmatch(spelling)):
        return None
    if strange := re.search(r"""[|&;<>()`$'"\\\n\0]|(?<!\S)~""", found[2]):
        raise FumehoodError(
            f"the command rule `{spelling[:80]}` has {strange[0]!r} in its pattern",
            "A pattern holds the arguments as the program gets them, with no quotes or other shell syntax. "
            "Let * stand for such a character.",
        )
    return found[1], found[2].split()


class ArgumentPattern:
    """Matches the arguments, joined by spaces. `*` is any text, and a final ` *` may be nothing if it is
    the only star. Claude Code reads its rules so, which lets them be imported as they are."""

    def __init__(self, words: Sequence[str]) -> None:
        text = " ".join(words)
        self._head = text.partition("*")[0]
        self._is_open = "*" in text
        self._bare = self._head.rstrip() if text == f"{self._head.rstrip()} *" else None
        self._regex = re.compile(fnmatch.translate(re.sub(r"[?[]", r"[\g<0>]", text)))

    def matches(self, arguments: Sequence[str], syntax: Syntax) -> bool:
        return any(text == self._bare or self._regex.match(text) for text in _readings(arguments, syntax))

    def may_come_to_match(self, beginning: Sequence[str], syntax: Syntax) -> bool:
        return _global_options(beginning, syntax) >= len(beginning) or any(
            self._head.startswith(f"{text} ") or (self._is_open and text.startswith(self._head))
            for text in _readings(beginning, syntax)
        )


def _readings(arguments: Sequence[str], syntax: Syntax) -> Iterator[str]:
    """As they are, and from the subcommand on: `git -C dir push` is a `git push` too."""
    yield " ".join(arguments)
    if 0 < (count := _global_options(arguments, syntax)) < len(arguments):
        yield " ".join(arguments[count:])


def _global_options(arguments: Sequence[str], syntax: Syntax) -> int:
    """How many of the first words are options that the program is known to take there, or their values."""
    count = 0
    while count < len(arguments):
        name, equals, _ = arguments[count].partition("=")
        if name not in syntax.valued and name not in syntax.switches:
            break
        count += 2 if name in syntax.valued and not equals else 1
    return count
