"""Writes rules as a policy file. Whatever a value or a comment holds, it stays text."""

import re
from collections.abc import Mapping, Sequence

from fumehood.base.text import has_raw_bytes, printable
from fumehood.enforce.policy.model import Request
from fumehood.enforce.sources.document import FILE_KEYS

_WIDTH = 100


def policy_toml(request: Request, comments: Sequence[str] = ()) -> str:
    """`comments` stand at the top, one a line. A value that TOML cannot hold is named in another."""
    blocks = [[comment(text) for text in comments], _assignment("presets", request.presets)]
    for section, keys in FILE_KEYS.items():
        lines = [line for key, field in keys.items() for line in _assignment(key, getattr(request, field))]
        blocks.append([f"[{section}]", *lines] if lines else [])
    return "\n".join("".join(f"{line}\n" for line in block) for block in blocks if block)


def comment(text: str) -> str:
    return f"# {printable(text)}".rstrip()


def quoted(text: str) -> str:
    """A TOML string, unless `text` has bytes that are not UTF-8."""
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    if character.isprintable():
        return character
    code = ord(character)
    return f"\\u{code:04X}" if code <= 0xFFFF else f"\\U{code:08X}"


def _assignment(key: str, value: object) -> list[str]:
    if value is None or value is False:
        return []
    if value is True:
        return [f"{key} = true"]
    if isinstance(value, int | float):
        return [f"{key} = {int(value) if value == int(value) else value}"]
    if isinstance(value, Mapping):
        return [_pair(key, name, text) for name, text in value.items()]
    assert isinstance(value, Sequence)
    left_out = [_left_out(key, each) for each in value if not _is_unicode(each)]
    items = [quoted(each) for each in value if _is_unicode(each)]
    line = f"{key} = [{', '.join(items)}]"
    if len(line) <= _WIDTH:
        return [*left_out, line] if items else left_out
    return [*left_out, f"{key} = [", *(f"    {item}," for item in items), "]"]


def _pair(table: str, name: str, text: str) -> str:
    if not _is_unicode(name + text):
        return _left_out(table, name)
    return f"{table}.{name if re.fullmatch('[A-Za-z0-9_-]+', name) else quoted(name)} = {quoted(text)}"


def _is_unicode(text: str) -> bool:
    return re.search("[\ud800-\udfff]", text) is None


def _left_out(key: str, text: str) -> str:
    return comment(f"Left out of {key}, since TOML holds only UTF-8; give it as a flag: {text}")
