"""Changes one value in JSON that may have comments and trailing commas. All else stays as it is."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_COMMENT = r"//[^\n]*|/\*.*?\*/"
_STRING = r'"(?:[^"\\]|\\.)*+"'
_TEXT_OR_COMMENT = re.compile(f"{_STRING}|{_COMMENT}", re.DOTALL)
_TEXT_OR_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])", re.DOTALL)
_SPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder()


class _Entry(NamedTuple):
    """Of an object or an array."""

    key: str | int
    start: int
    value: int
    end: int
    comma: int | None


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """With spaces in place of what the pattern finds outside strings, so that positions stay the same."""
    return pattern.sub(lambda found: found[0] if found[0][0] == '"' else re.sub(".", " ", found[0]), text)


def _plain(text: str) -> str:
    return _blanked(_TEXT_OR_LAST_COMMA, _blanked(_TEXT_OR_COMMENT, text))


def parse(text: str) -> Any:
    """Raises ValueError."""
    return json.loads(_plain(text))


def comments(text: str) -> list[str]:
    return [each for each in _TEXT_OR_COMMENT.findall(text) if each[0] != '"']


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    assert space
    return space.end()


class _Container:
    """The object or array at a path."""

    def __init__(self, text: str, path: Sequence[str | int]) -> None:
        self._plain, self._with_commas = _plain(text), _blanked(_TEXT_OR_COMMENT, text)
        self._read(_after_space(self._plain, 0))
        for key in path:
            self._read({each.key: each for each in self.entries}[key].value)

    def _read(self, opening: int) -> None:
        plain = self._plain
        self.opening = opening
        self.entries: list[_Entry] = []
        start = _after_space(plain, opening + 1)
        while plain[start] not in "]}":
            key, value = len(self.entries), start
            if plain[opening] == "{":
                key, colon = _DECODER.raw_decode(plain, start)
                value = _after_space(plain, _after_space(plain, colon) + 1)
            end = _DECODER.raw_decode(plain, value)[1]
            after = _after_space(self._with_commas, end)
            comma = after if self._with_commas[after] == "," else None
            self.entries.append(_Entry(key, start, value, end, comma))
            start = _after_space(plain, end if comma is None else comma + 1)
        self.closing = start


def _margin(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())]


def _spelt(text: str, value: object, margin: str | None) -> str:
    """Indented as the file is. Without a margin, on one line."""
    if margin is None:
        return json.dumps(value)
    step = re.search(r'(?m)^([ \t]+)"', text)
    return json.dumps(value, indent=step[1] if step else "  ").replace("\n", f"\n{margin}")


def put(text: str, path: Sequence[str | int], value: object) -> str:
    """Replaces the value at the path, or adds it last to its container."""
    container, key = _Container(text, path[:-1]), path[-1]
    entries, closing = container.entries, container.closing
    is_on_one_line = bool(entries) and "\n" not in text[container.opening : closing]
    if old := {each.key: each for each in entries}.get(key):
        margin = None if is_on_one_line else _margin(text, old.start)
        return text[: old.value] + _spelt(text, value, margin) + text[old.end :]
    # After any comment, which belongs to what is there already.
    place = len(text[:closing].rstrip())
    if not entries:
        outer = _margin(text, container.opening)
        added = _spelt(text, {key: value} if isinstance(key, str) else [value], outer)[1:-1]
        return text[:place] + added + text[closing:]
    last = entries[-1]
    margin = None if is_on_one_line else _margin(text, last.start)
    added = " " if margin is None else f"\n{margin}"
    added += (f"{json.dumps(key)}: " if isinstance(key, str) else "") + _spelt(text, value, margin)
    if last.comma is None:
        return f"{text[: last.end]},{text[last.end : place]}{added}{text[place:]}"
    return f"{text[:place]}{added},{text[place:]}"


def delete(text: str, path: Sequence[str | int]) -> str:
    """Undoes a `put` that added. Comments beside the entry stay."""
    container = _Container(text, path[:-1])
    entries = container.entries
    index = {each.key: number for number, each in enumerate(entries)}[path[-1]]
    entry = entries[index]
    before, after = text[: entry.start], text[entry.end :]
    if entry.comma is not None:
        after = text[entry.end : entry.comma] + text[entry.comma + 1 :]
    elif index and (comma := entries[index - 1].comma):
        before = before[:comma] + before[comma + 1 :]
    if len(before.rstrip()) == container.opening + 1 and after.lstrip()[0] in "]}":
        return before.rstrip() + after.lstrip()
    # A comment before it may need its line's end.
    may_join = "\n" not in before[len(before.rstrip()) :] or re.match(r"[ \t]*\n", after)
    return (before.rstrip() if may_join else before) + after
