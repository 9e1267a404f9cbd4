"""Writes rules as a policy file. Whatever a value or a comment holds, it stays text."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fumehood.base.text import printable
from fumehood.policy import kinds
from fumehood.policy.model import Credential, RuleSource
from fumehood.policy.table import ROWS, SECTIONS, keys_of

_WIDTH = 100
_NOT_UNICODE = "TOML holds only UTF-8: give this one as a flag"


class Withheld(NamedTuple):
    """An entry that stands commented out in its list, for a person to decide on."""

    field: str  # of a RuleSource
    entry: str
    reason: str


def policy_toml(source: RuleSource, comments: Sequence[str] = (), withheld: Sequence[Withheld] = ()) -> str:
    """`comments` stand at the top, one a line. A value that TOML cannot hold is commented out."""

    def lines_of(key: str, field: str) -> list[str]:
        value = getattr(source, field)
        if ROWS[field].kind is kinds.CREDENTIALS:
            return _credentials(key, value)
        if isinstance(value, tuple | list):
            return _list(key, value, [(each.entry, each.reason) for each in withheld if each.field == field])
        if isinstance(value, Mapping):
            return [_pair(key, name, text) for name, text in value.items()]
        if isinstance(value, str) and not _is_unicode(value):
            return [_comment(f"{key} = {_quoted(value)}  # {_NOT_UNICODE}")]
        return [] if value == ROWS[field].kind.default else [f"{key} = {_scalar(value)}"]

    blocks = [
        [_comment(text) for text in comments],
        [line for key, field in keys_of("").items() for line in lines_of(key, field)],
    ]
    for section in SECTIONS:
        lines = [line for key, field in keys_of(section).items() for line in lines_of(key, field)]
        blocks.append([f"[{section}]", *lines] if lines else [])
    return "\n".join("".join(f"{line}\n" for line in block) for block in blocks if block)


def _comment(text: str) -> str:
    return f"# {printable(text)}".rstrip()


def _scalar(value: float | str) -> str:
    if isinstance(value, str):
        return _quoted(value)
    return (
        str(value).lower() if isinstance(value, bool) else str(int(value) if value == int(value) else value)
    )


def _list(key: str, entries: Sequence[str], withheld: list[tuple[str, str]]) -> list[str]:
    items = [_quoted(each) for each in entries if _is_unicode(each)]
    withheld = withheld + [(each, _NOT_UNICODE) for each in entries if not _is_unicode(each)]
    line = f"{key} = [{', '.join(items)}]"
    if len(line) <= _WIDTH and not withheld:
        return [line] if items else []
    inner = [f"{item}," for item in items]
    inner += [_comment(f"{_quoted(entry)},  # {reason}") for entry, reason in withheld]
    return [f"{key} = [", *(f"    {each}" for each in inner), "]"]


def _credentials(key: str, credentials: Sequence[Credential]) -> list[str]:
    tables = (
        ", ".join(f"{name} = {_quoted(text)}" for name, text in each._asdict().items())
        for each in credentials
    )
    lines = [f"    {{ {table} }}," for table in tables]
    inner = [line if _is_unicode(line) else _comment(line) for line in lines]
    return [f"{key} = [", *inner, "]"] if inner else []


def _pair(table: str, name: str, text: str) -> str:
    line = f"{table}.{name if re.fullmatch('[A-Za-z0-9_-]+', name) else _quoted(name)} = {_quoted(text)}"
    return line if _is_unicode(name + text) else _comment(f"{line}  # TOML holds only UTF-8")


def _quoted(text: str) -> str:
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    if character.isprintable() or not _is_unicode(character):
        return character
    code = ord(character)
    return f"\\u{code:04X}" if code <= 0xFFFF else f"\\U{code:08X}"


def _is_unicode(text: str) -> bool:
    return re.search("[\ud800-\udfff]", text) is None
