"""Names and arguments are arbitrary bytes. These functions keep them text, in JSON and on a terminal.

In memory, a byte that is not UTF-8 is a lone surrogate, as `os.fsdecode` makes it.
"""

import binascii
import json
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

EXACT_SUFFIX = "_base64"
_ITEMS_AT_A_TIME = 512
_RAW_BYTE = "[\udc80-\udcff]"
# CI runners obey `##[...]` and `##vso[...]` anywhere in a line, and `::NAME` at its start.
_CI_COMMAND = r"(?i)(?<=#)#(?=(?:vso)?\[)"
_CI_LINE = r"(?i)^(\s*:):(?=[a-z])(?![0-9a-f]{1,4}\b)"


def has_raw_bytes(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(isinstance(item, str) and has_raw_bytes(item) for item in value)
    return isinstance(value, str) and not value.isascii() and re.search(_RAW_BYTE, value) is not None


def portable(value: Any) -> Any:
    """A copy that is valid Unicode: raw bytes become U+FFFD, with the exact value in a field beside."""
    if isinstance(value, dict):
        copy = {}
        for key, item in value.items():
            copy[key] = portable(item)
            if has_raw_bytes(item):
                copy[key + EXACT_SUFFIX] = _encode(item) if isinstance(item, str) else [*map(_encode, item)]
        return copy
    if isinstance(value, list | tuple):
        return [portable(item) for item in value]
    return re.sub(_RAW_BYTE, "\ufffd", value) if has_raw_bytes(value) else value


def as_unicode(text: str, backslash: str = "\\") -> str:
    """For formats with no room for a field beside: a raw byte is spelt as \\xNN."""
    if text.isascii():
        return text
    return re.sub("[\ud800-\udfff]", lambda found: f"{backslash}x{ord(found[0]) & 0xFF:02x}", text)


def json_text(value: Any, encode: Callable[[Any], str] = json.dumps) -> str:
    """Of `portable(value)`, which is slow and seldom needed."""
    text = encode(value)
    text = encode(portable(value)) if "\\udc" in text else text
    return re.sub(_CI_COMMAND, r"\\u0023", text) if "##" in text else text


def json_list(items: Iterable[Any], encode: Callable[[Any], str], comma: str = ", ") -> Iterator[bytes]:
    """What `encode` would make of them as a list, in parts, so that only a few are in memory at a time."""
    remaining, start = iter(items), ""
    yield b"["
    while batch := list(islice(remaining, _ITEMS_AT_A_TIME)):
        yield (start + encode(batch)[1:-1]).encode()
        start = comma
    yield b"]"


def exact(value: Any) -> Any:
    """Undoes `portable`."""
    if isinstance(value, list):
        return [exact(item) for item in value]
    if not isinstance(value, dict):
        return value
    copy = {key: exact(item) for key, item in value.items()}
    for key in value:
        if "\ufffd" in str(value[key]) and (encoded := copy.pop(key + EXACT_SUFFIX, None)) is not None:
            copy[key] = _decode(encoded) if isinstance(encoded, str) else [*map(_decode, encoded)]
    return copy


def _encode(text: str) -> str:
    return binascii.b2a_base64(text.encode(errors="surrogateescape"), newline=False).decode()


def _decode(encoded: str) -> str:
    return binascii.a2b_base64(encoded).decode(errors="surrogateescape")


def printable(text: str) -> str:
    """Spells out whatever a terminal or a CI runner would act on or hide."""
    text = text if text.isprintable() else "".join(map(_spell, text))
    text = re.sub(_CI_COMMAND, r"\\x23", text) if "##" in text else text
    return re.sub(_CI_LINE, r"\1\\x3a", text) if "::" in text else text


def _spell(character: str) -> str:
    if character.isprintable():
        return character
    if re.match(_RAW_BYTE, character):
        return f"\\x{ord(character) & 0xFF:02x}"
    return ascii(character)[1:-1]


def command_line(argv: Iterable[str], width: int | None = None) -> str:
    line = printable(shlex.join(argv))
    return line if width is None or len(line) <= width else line[: width - 3] + "..."


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def named(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def closest(word: str, known: Iterable[str]) -> str | None:
    """What a misspelt word was meant to be."""
    import difflib

    by_letters = {_letters(each): each for each in known}
    matches = difflib.get_close_matches(_letters(word[:80]), by_letters, n=1, cutoff=0.65)
    return by_letters[matches[0]] if matches else None


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word.lower()))
