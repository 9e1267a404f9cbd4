"""Claude Code's `permissions`: rules of the form Tool or Tool(specifier)."""

import re
from itertools import takewhile
from typing import NamedTuple

from fumehood.policy.importers.commands import (
    NEEDED_OR_BUILT_IN,
    CommandField,
    add_pattern,
    add_prefix,
    is_needed,
)
from fumehood.policy.importers.draft import NO_DENIED_HOSTS, NO_EXCEPTIONS, Deny, Draft
from fumehood.policy.importers.paths import ROOTS, Place
from fumehood.policy.importers.settings_table import Table

_DENIES: dict[str, Deny] = {
    **dict.fromkeys(("Read", "Glob", "Grep"), "deny_read"),
    **dict.fromkeys(("Edit", "Write", "MultiEdit", "NotebookEdit"), "deny_write"),
}
_CONSULTED_FOR_PATHS = ("Read", "Edit")
_WHOLE_PROGRAM = re.compile(r"((?:/[\w.+-]+)+|\w[\w.+-]*)(:\*| \*|\*)")
# As in Bash(run_in_background:true). To Claude Code, Bash(timeout:*) also names the program.
_PARAMETER = re.compile(
    r"(run_in_background|dangerouslyDisableSandbox|description|command|file_path|offset|limit|pages"
    r"|replace_all)\s*:.*|timeout\s*:\s*\d.*",
    re.DOTALL,
)
_PLAIN_WORD = re.compile(r"(?:-{0,2}[a-z]{1,2}|-[A-Z]|(?:--)?[a-z][a-z-]{1,15}|[-./~*|]{1,4})(?::?\*)?")
_READ_BLOCK = "blockReadsOutsideWorkingDirectories"
_NO_TOOLS = "A policy knows nothing of the agent's tools, so it does not stop these."
_LONGER_NAMES = "The rule covers the program of this name, but not those whose names begin with it."
_ASKS_BY_DEFAULT = (
    "A policy asks only about the commands that it names. Where no rule says otherwise, a session may run "
    "any other, read whatever you may read, reach any host, and write in the root, even to most of .git, "
    ".claude and other paths that Claude Code guards."
)


class _Rule(NamedTuple):
    tool: str
    specifier: str

    @classmethod
    def parse(cls, text: str) -> "_Rule":
        found = re.fullmatch(r"([\w*.-]+)\s*(?:\((.*)\))?", text, re.DOTALL)
        return cls(found[1], (found[2] or "").strip()) if found else cls("", "")

    @property
    def names_a_command(self) -> bool:
        return self.tool == "Bash" and self.specifier not in ("", "*") and not self.names_a_parameter

    @property
    def names_a_parameter(self) -> bool:
        return bool(_PARAMETER.fullmatch(self.specifier))

    def __str__(self) -> str:
        """Approved commands are saved whole, tokens and all, so only their first plain words are shown."""
        if not self.specifier:
            return self.tool or "(not a rule)"
        if (self.tool in _DENIES and not self.names_a_parameter) or re.fullmatch(
            r"domain:[\w*.-]+", self.specifier
        ):
            return f"{self.tool}({self.specifier})"
        words = self.specifier.split()
        is_pattern = self.specifier.endswith("*")
        shown = [*takewhile(_PLAIN_WORD.fullmatch, words[: 4 if is_pattern else 2])]
        return f"{self.tool}({' '.join(shown if shown == words else [*shown, '...'])})"


def convert(permissions: Table, bases: tuple[str, ...], has_domains: bool, draft: Draft) -> None:
    """`has_domains` says that the WebFetch rules went into the sandbox's lists."""

    def rules(name: str) -> list[tuple[_Rule, str]]:
        parsed = enumerate(map(_Rule.parse, permissions.texts(name)))
        return [(rule, f"{permissions.key_of(name)}[{at}] {rule}") for at, rule in parsed]

    mode = permissions.text("defaultMode")
    mode_key = [permissions.key_of("defaultMode")] if mode else []
    if mode == "bypassPermissions":
        draft.narrower("A session writes only to the roots and to what the policy allows.", *mode_key)
    else:
        draft.wider(_ASKS_BY_DEFAULT, *mode_key)
    carried_over = {
        key for name in ("allow", "deny") for key in fetched_domains(permissions, name) if has_domains
    }
    for rule, key in rules("deny"):
        if key not in carried_over:
            _deny(rule, key, bases, draft)
    for rule, key in rules("ask"):
        if rule.names_a_command:
            _command("ask_commands", rule.specifier, key, draft)
            if mode == "dontAsk":
                draft.wider("In the mode dontAsk, Claude Code refuses these. The policy asks.", key)
        else:
            draft.wider("A policy asks only about commands, so it does not stop these.", key)
    for rule, key in rules("allow"):
        if key not in carried_over:
            _allow(rule, key, bases[0], draft)
    # Not as roots: naming one would turn off the default root.
    for folder in permissions.texts("additionalDirectories"):
        key = f"{permissions.key_of('additionalDirectories')} {folder}"
        is_allowed = draft.allow_write(Place.parse(folder, ROOTS).literal(), key)
        if is_allowed and mode not in ("acceptEdits", "bypassPermissions"):
            draft.wider("These become writable, where Claude Code may ask before an edit.", key)
    draft.unknown(permissions.take_rest(), may_restrict=True)


def convert_read_block(permissions: Table, draft: Draft) -> bool:
    """False if it is off."""
    is_on, key = permissions.flag(_READ_BLOCK), permissions.key_of(_READ_BLOCK)
    folders = [Place.parse(each, ROOTS).literal() for each in permissions.texts("additionalDirectories")]
    if is_on is False:
        draft.left_out("These are off, and so need no rule.", key)
    elif is_on and (any(map(draft.holds_home, folders)) or not draft.hide_home(key)):
        draft.wider("Left out: a policy can fence only the home folder, and these settings open it.", key)
    return bool(is_on)


def fetched_domains(permissions: Table, name: str) -> dict[str, str]:
    """Those of the WebFetch rules in one list, by their keys. The sandbox obeys them too."""
    return {
        f"{permissions.key_of(name)}[{at}] {rule}": rule.specifier.removeprefix("domain:")
        for at, rule in enumerate(map(_Rule.parse, permissions.texts(name)))
        if rule.tool == "WebFetch" and rule.specifier.startswith("domain:")
    }


def _place(specifier: str, base: str) -> Place:
    if specifier.startswith("/") and not specifier.startswith("//"):
        return Place(base, specifier)
    return Place.parse(specifier, ROOTS)


def _denied_place(specifier: str, base: str) -> Place:
    """As in a gitignore file, a lone name matches at any depth. In a deny, so does `name/**`."""
    name = specifier.removeprefix("./").removesuffix("/**").rstrip("/")
    if specifier.startswith("/") or "/" in name or name in ("", "~", ".", "..", "**"):
        return _place(specifier, base)
    return Place(ROOTS) if name == "*" else Place(ROOTS, f"**/{name}")


def _deny(rule: _Rule, key: str, bases: tuple[str, ...], draft: Draft) -> None:
    if rule.names_a_parameter:
        draft.wider(_NO_TOOLS, key)
    elif rule.tool in _DENIES and rule.specifier.startswith("!"):
        draft.narrower(NO_EXCEPTIONS, key)
    elif rule.tool in _DENIES and rule.specifier:
        for base in bases:
            draft.deny(_DENIES[rule.tool], _denied_place(rule.specifier, base), key)
        draft.wider(
            "Claude Code matches the path of a Read or Edit rule in any letter case. A policy does not."
        )
        draft.narrower(
            "A Read or Edit deny binds every program, such as a build that reads .env or an install that "
            "writes a lock file. Outside its sandbox, Claude Code holds only its own tools to it."
        )
        if rule.specifier.endswith("/"):
            draft.narrower("These name only folders. The policy also denies a file of that name.", key)
        if rule.tool not in _CONSULTED_FOR_PATHS:
            draft.narrower("Claude Code ignores a path on these tools. The policy denies it.", key)
    elif rule.names_a_command:
        _deny_command(rule.specifier, key, draft)
    elif rule.tool in ("WebFetch", "WebSearch"):
        draft.wider(NO_DENIED_HOSTS, key)
    else:
        draft.wider(_NO_TOOLS, key)


def _deny_command(specifier: str, key: str, draft: Draft) -> None:
    found = _WHOLE_PROGRAM.fullmatch(specifier)
    if not found or len(specifier) > 255:
        _command("deny_commands", specifier, key, draft)
    elif is_needed([found[1]], draft):
        draft.wider(NEEDED_OR_BUILT_IN, key)
    else:
        draft.add("deny_exec", found[1])
        draft.narrower("These programs are refused in scripts too, and to the agent itself.", key)
        draft.wider(
            "exec.deny finds a program on PATH at the start, so it misses one that is installed later."
        )
        if found[2] == "*":
            draft.wider(_LONGER_NAMES, key)


def _command(field: CommandField, specifier: str, key: str, draft: Draft) -> None:
    words = specifier.removesuffix(":*").split()
    head = specifier.removesuffix("*").split()
    if specifier.endswith(" :*"):
        draft.left_out("With a space before :*, these match no command in Claude Code either.", key)
    elif specifier.endswith(":*"):
        add_prefix(field, words, key, draft)
    elif "*" in "".join(head) or not specifier.endswith("*"):
        add_pattern(field, words, key, draft)
    elif words[-1] == "*":
        add_prefix(field, head, key, draft)
    elif len(words) == 1:
        if add_prefix(field, head, key, draft):
            draft.wider(_LONGER_NAMES, key)
    # `git push --force*` is any longer last word, and also `git push --force` with any arguments.
    elif add_pattern(field, words, key, draft) and not head[-1].endswith(("-", "=", ":")):
        add_prefix(field, head, key, draft)


def _allow(rule: _Rule, key: str, base: str, draft: Draft) -> None:
    place = _place(rule.specifier, base)
    if rule.tool != "Edit" or not rule.specifier:
        draft.left_out("These only spare a prompt. They lift no rule of the policy.", key)
    elif place.folder == ROOTS and ".." not in place.pattern:
        draft.allow_write(ROOTS, key)  # whatever the pattern
    else:
        draft.allow_write(place.subtree(), key)
