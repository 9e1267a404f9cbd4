"""Command rules: whether an exec is the `git push` that a rule names.

A rule's subcommands must be the command's first operands. Its options, and the words after them, may
stand anywhere. Where an unknown option may take a value, both readings are tried, and either one matches.
A rule with parentheses is a pattern instead: see command_patterns.py.
"""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.policy.command_patterns import ArgumentPattern, split_pattern
from fumehood.policy.command_syntax import LAUNCHERS, OTHER_NAMES, PROGRAMS, UNKNOWN, Launcher, Syntax
from fumehood.policy.model import COMMAND_LINE, Policy

MAX_LENGTH = 4096
_MAX_LAUNCHERS = 8
_MAX_CLUSTER = 8
_QUOTED = r"""(?s)\\.|'[^']*'|"(?:\\.|[^"\\])*\""""
_EXAMPLE = 'Give a program and its first arguments, such as "git push".'

Words = tuple[str, ...]


class CommandMatch(NamedTuple):
    asks: bool
    rule: str
    source: str
    words: Words  # without launchers, so the same for each exec on one command's way to its program


def normal_form(spelling: str) -> str:
    if len(spelling) <= MAX_LENGTH and (pattern := split_pattern(spelling)):
        return f"{_words_of(pattern[0])[0]} ({' '.join(pattern[1])})"
    return shlex.join(_words_of(spelling))


def program_of(spelling: str) -> tuple[str, Words]:
    """The program that a rule of plain words is about, and its subcommands."""
    rule = _PlainRule(spelling)
    return rule.program, rule.subcommands


def _words_of(spelling: str) -> Words:
    if len(spelling) > MAX_LENGTH:
        raise FumehoodError(f"a command rule has more than {MAX_LENGTH:,} characters", _EXAMPLE)
    if "\0" in spelling:
        raise FumehoodError("a command rule holds a NUL character", _EXAMPLE)
    shown = f"the command rule `{spelling[:80]}`"
    try:
        words = shlex.split(spelling)
    except ValueError:
        raise FumehoodError(f"{shown} ends within a quote or an escape", "Quote as in a shell.") from None
    if not words:
        raise FumehoodError("a command rule is empty", _EXAMPLE)
    unquoted = re.sub(_QUOTED, "_", spelling).strip()
    if found := re.search(r"[|&;<>()`\n]+", unquoted):
        raise FumehoodError(
            f"{shown} has the shell operator {found[0][:8]!r}",
            "A rule names one program and its arguments. Give each command a rule of its own.",
        )
    if found := re.search(r"[*$]|(?<=\s)~", unquoted):
        raise FumehoodError(
            f"{shown} has {found[0]}, which a rule does not expand",
            "Spell the word out, or leave it off: a rule covers any further arguments. "
            'For a wildcard, put all the arguments in parentheses, as in "git (push --force*)".',
        )
    program = _base_name(words[0])
    if not program.strip() or program.startswith("-") or "=" in program:
        raise FumehoodError(f"{shown} does not begin with a program", _EXAMPLE)
    return (program, *words[1:])


def _base_name(path: str) -> str:
    return path.rpartition("/")[2]


def _meaning(name: str) -> Words:
    """The words that a program's file name stands for."""
    if name.startswith("git-") and name != "git-":
        return ("git", name.removeprefix("git-"))
    if name.rstrip("0123456789.") == "pip":
        return ("pip",)
    return OTHER_NAMES.get(name, (name,))


def _family(program: str) -> Words:
    """A rule on python or python3 covers python3.11. One on python2 does not."""
    if program != "python" and program.rstrip("0123456789.") == "python":
        return (program, program.partition(".")[0], "python")
    return (program,)


def _is_option(word: str) -> bool:
    return word.startswith("-") and word != "-"


def _split_option(word: str, valued: frozenset[str], clusters: bool = True) -> tuple[list[str], str | None]:
    """The options in one word, and the value that is joined to the last."""
    if word.startswith("--") or not clusters:
        name, equals, value = word.partition("=")
        return [name if clusters else "-" + name.lstrip("-")], value if equals else None
    options: list[str] = []
    for index, letter in enumerate(word[1:], 2):
        if not letter.isalnum():
            return options, word[index - 1 :].removeprefix("=")
        options.append(f"-{letter}")
        if options[-1] in valued:
            return options, word[index:].removeprefix("=") or None
    return options, None


def _launched(command: Words, known: frozenset[str]) -> Words | None:
    """What a launcher runs. If it is unclear which operand that is, one in `known` is preferred."""
    family = _family(command[0])[-1]
    if (launcher := LAUNCHERS.get(family)) is None:
        return None
    first = None
    for index, name in _possible_programs(command, family, launcher):
        meaning = _meaning(_base_name(name))
        first = first or (meaning, index)
        if not known.isdisjoint(_family(meaning[0])):
            return meaning + command[index + 1 :]
    return first[0] + command[first[1] + 1 :] if first else None


def _possible_programs(command: Words, family: str, launcher: Launcher) -> Iterator[tuple[int, str]]:
    valued = launcher.valued | launcher.inline | ({"-m"} if family == "python" else set())
    is_value = may_be_value = False
    for index, word in enumerate(command[1:], 1):
        if is_value or (family == "env" and (word == "-" or ("=" in word and not _is_option(word)))):
            is_value = False
        elif word == "--":
            may_be_value = False
        elif not _is_option(word):
            yield index, word
            if not may_be_value:
                return
            may_be_value = False
        else:
            options, value = _split_option(word, valued)
            last = options[-1] if options else ""
            if last in launcher.inline:
                return
            if family == "python" and last == "-m":
                if value or index + 1 < len(command):
                    module = value or command[index + 1]
                    yield index if value else index + 1, module.removesuffix(".__main__")
                return
            is_value = value is None and last in valued
            may_be_value = value is None and not is_value and last not in launcher.switches


def _layers(command: Words, known: frozenset[str]) -> list[Words]:
    """The command, then what it launches, and so on."""
    layers = [_meaning(command[0]) + command[1:]]
    while len(layers) <= _MAX_LAUNCHERS and (inner := _launched(layers[-1], known)):
        layers.append(inner)
    return layers


class _Operand(NamedTuple):
    word: str
    may_be_value: bool  # of the unknown option before it


class _Arguments:
    """A command's arguments, sorted by what its program is known to make of them."""

    def __init__(self, command: Words) -> None:
        self.syntax: Syntax = PROGRAMS.get(command[0], UNKNOWN)
        self.as_given = command[1:]
        self.options: set[str] = set()
        self.values: set[str] = set()
        self.joined: set[str] = set()  # what may be a value, as POST in -sXPOST
        self.operands: list[_Operand] = []
        self.operands_before_unknown: int | None = None
        has_toolchain = command[0] == "cargo" and len(command) > 1 and command[1].startswith("+")
        self._read(iter(command[2 if has_toolchain else 1 :]))
        self.words = self.values | {each.word for each in self.operands}

    def _read(self, words: Iterator[str]) -> None:
        syntax = self.syntax
        may_be_value = False
        for word in words:
            if word == "--" and may_be_value:
                may_be_value = False  # it may be that value, so options may still follow
            elif word == "--":
                self.operands += (_Operand(each, False) for each in words)
            elif not _is_option(word):
                self.operands.append(_Operand(word, may_be_value))
                may_be_value = False
            else:
                may_be_value = self._read_option(word, words) and syntax.has_subcommands

    def _read_option(self, word: str, rest: Iterator[str]) -> bool:
        """Whether the next word may be its value."""
        syntax = self.syntax
        # After the subcommand, a global option's letter may mean something else, as in `git commit -c`.
        valued = frozenset() if self.operands and not word.startswith("--") else syntax.valued
        options, value = _split_option(word, valued, syntax.clusters)
        self.joined.update(word[start:] for start in range(2, min(len(options), _MAX_CLUSTER) + 2))
        self.options.update(syntax.synonyms.get(each, each) for each in options)
        last = options[-1] if options else ""
        if value is None and last in valued:
            value = next(rest, None)
        if value is not None:
            self.values.add(value)
            return False
        if last in syntax.switches and not self.operands:
            return False
        if self.operands_before_unknown is None:
            self.operands_before_unknown = len(self.operands)
        return True

    def has_option(self, option: str) -> bool:
        if option in self.options:
            return True
        if not self.syntax.abbreviates or not option.startswith("--"):
            return False
        prefixes = (option[:length] for length in range(3, len(option)))
        return any(each in self.options and each not in self.syntax.synonyms for each in prefixes)

    def progress(self, subcommands: Words) -> set[int]:
        """How many of them the operands begin with, for each reading in which no other comes between."""
        synonyms = self.syntax.synonyms
        wanted = [synonyms.get(each, each) for each in subcommands]
        counts = {0}
        for word, may_be_value in self.operands:
            if len(wanted) in counts or not counts:
                break
            advanced = {count + 1 for count in counts if wanted[count] == synonyms.get(word, word)}
            counts = advanced | counts if may_be_value else advanced
        return counts


class _PlainRule:
    def __init__(self, spelling: str) -> None:
        try:
            words = tuple(shlex.split(spelling)) or _words_of(spelling)
        except ValueError:
            words = _words_of(spelling)  # raises, and says why
        command = _layers(words, frozenset())[-1]
        self.program = command[0]
        arguments = _Arguments(command)
        operands = tuple(each.word for each in arguments.operands)
        leading = arguments.operands_before_unknown if arguments.syntax.has_subcommands else 0
        self.subcommands = operands[:leading]
        self._options = arguments.options
        self._words = arguments.values.union(operands[len(self.subcommands) :])

    def covers(self, arguments: _Arguments) -> bool:
        return (
            all(
                word in arguments.words or (self._options and word in arguments.joined)
                for word in self._words
            )
            and all(map(arguments.has_option, self._options))
            and len(self.subcommands) in arguments.progress(self.subcommands)
        )

    def may_come_to_cover(self, arguments: _Arguments) -> bool:
        return bool(arguments.progress(self.subcommands))


class _PatternRule:
    def __init__(self, program: str, words: Sequence[str]) -> None:
        self.program, *implied = _meaning(program)
        self._pattern = ArgumentPattern([*implied, *words])

    def covers(self, arguments: _Arguments) -> bool:
        return self._pattern.matches(arguments.as_given, arguments.syntax)

    def may_come_to_cover(self, arguments: _Arguments) -> bool:
        return self._pattern.may_come_to_match(arguments.as_given, arguments.syntax)


class _Rule:
    def __init__(self, flag: str, spelling: str, policy: Policy) -> None:
        self.asks = flag == "ask-command"
        self.name = f"{flag} {spelling}"
        self.source = policy.sources.get(self.name, COMMAND_LINE)
        pattern = split_pattern(spelling)
        self.command = _PatternRule(*pattern) if pattern else _PlainRule(spelling)


class CommandRules:
    """`names` are the base names of an exec's path as spelt, of its resolved target, and of argv[0]."""

    def __init__(self, policy: Policy) -> None:
        self._rules: dict[str, list[_Rule]] = {}
        for flag, spellings in (("deny-command", policy.deny_commands), ("ask-command", policy.ask_commands)):
            for spelling in spellings:
                rule = _Rule(flag, spelling, policy)
                self._rules.setdefault(rule.command.program, []).append(rule)
        self._known = frozenset((*self._rules, *LAUNCHERS) if self._rules else ())

    def concerns(self, names: Iterable[str]) -> bool:
        """If not, `match` finds nothing, whatever the arguments."""
        return any(not self._known.isdisjoint(_family(_meaning(name)[0])) for name in names)

    def match(self, names: Iterable[str], argv: Sequence[str]) -> CommandMatch | None:
        """A deny beats an ask."""
        asked = None
        for rule, arguments, words in self._candidates(set(names), argv):
            if rule.command.covers(arguments):
                found = CommandMatch(rule.asks, rule.name, rule.source, words)
                if not found.asks:
                    return found
                asked = asked or found
        return asked

    def open_rule(self, names: Iterable[str], beginning: Sequence[str]) -> str | None:
        """A rule that a command which begins so could still come to match."""
        candidates = self._candidates(set(names), beginning)
        return next(
            (rule.name for rule, arguments, _ in candidates if rule.command.may_come_to_cover(arguments)),
            None,
        )

    def _candidates(self, names: set[str], argv: Sequence[str]) -> Iterator[tuple[_Rule, _Arguments, Words]]:
        called = _base_name(argv[0]) if argv else ""
        if called.startswith("git-") and called in names:
            names = names - {"git"}  # called as git-log, git takes its subcommand from that name
        if called in names and called != "busybox":
            names = names - {"busybox"}  # called as echo, it is echo and launches nothing
        for name in sorted(names):
            family, command = _family(_meaning(name)[0]), (name, *argv[1:])
            # A launcher is read anew for each program, so that a rule on one does not hide another.
            for program in self._rules if family[-1] in LAUNCHERS else filter(self._rules.get, family):
                layers = _layers(command, frozenset((program, *LAUNCHERS)))
                for layer in layers:
                    if program in _family(layer[0]):
                        arguments = _Arguments(layer)
                        yield from ((rule, arguments, layers[-1]) for rule in self._rules[program])
