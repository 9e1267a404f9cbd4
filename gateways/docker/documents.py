"""Parses the JSON body of a Docker call strictly, so that the gateway and the engine read it alike.

Go matches a field's name in any case, folds some other letters to ASCII, and merges an object that is
given twice. No client relies on that, so whatever could be read in two ways is refused.
"""

import json
from collections.abc import Iterator
from typing import TypeAlias, TypeVar

from fumehood.gateways.http import HttpError

MAX_DOCUMENT = 4 << 20
MAX_VALUES = 50_000  # a value of three bytes takes some eighty in memory

JsonValue: TypeAlias = "bool | int | float | str | list[JsonValue] | JsonObject | None"
JsonObject: TypeAlias = dict[str, JsonValue]
Value = TypeVar("Value")


def malformed(cause: str) -> HttpError:
    return HttpError(400, f"fumehood: cannot judge this call: {cause}")


def _without_repeats(pairs: list[tuple[str, JsonValue]]) -> JsonObject:
    if len(members := dict(pairs)) != len(pairs):
        raise malformed("an object in its body has a key twice")
    return members


def _has_too_many_values(body: bytes) -> bool:
    """Without building them. Every other piece between quotes is text, such as a script."""
    pieces = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * MAX_VALUES)
    marks = b"".join(pieces[::2])
    return len(pieces) > 4 * MAX_VALUES or sum(map(marks.count, (b",", b"[", b"{"))) > MAX_VALUES


def encode(document: JsonValue) -> bytes:
    try:
        return json.dumps(document, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
    except RecursionError:
        raise malformed("its body is nested too deeply") from None


def decode(body: bytes) -> JsonObject:
    if _has_too_many_values(body):
        raise malformed(f"its body has over {MAX_VALUES:,} values")
    try:
        document: JsonValue = json.loads(body.decode().strip() or "null", object_pairs_hook=_without_repeats)
        encode(document)  # fails on half a surrogate pair, which Go would read as another character
    except (ValueError, RecursionError):
        raise malformed("its body is not JSON in UTF-8") from None
    if not isinstance(document, dict | None):
        raise malformed("its body is not a JSON object")
    return document or {}


class Struct:
    """An object read as Go reads a struct: names in any case, and null as the zero value.

    Setting a field changes the document. A field of the wrong type refuses the call.
    """

    def __init__(self, members: JsonValue) -> None:
        if not isinstance(members, dict | None):
            raise malformed("its body has another value where an object belongs")
        self._members: JsonObject = {} if members is None else members
        self._spellings = {name.lower(): name for name in self._members}
        if len(self._spellings) != len(self._members) or not all(map(str.isascii, self._members)):
            raise malformed("a field in its body is given twice, or its name is not ASCII")

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __getitem__(self, name: str) -> JsonValue:
        return self._members.get(self._spellings.get(name.lower(), name))

    def __setitem__(self, name: str, value: JsonValue) -> None:
        self._members[self._spellings.setdefault(name.lower(), name)] = value

    def _typed(self, name: str, kind: type[Value]) -> Value:
        if (value := self[name]) is None:
            return kind()
        if not isinstance(value, kind):
            raise malformed(f"{name} has the wrong type")
        return value

    def _list(self, name: str) -> list[JsonValue]:
        return self._typed(name, list)

    def text(self, name: str) -> str:
        return self._typed(name, str)

    def flag(self, name: str) -> bool:
        return self._typed(name, bool)

    def mapping(self, name: str) -> JsonObject:
        return self._typed(name, dict)

    def struct(self, name: str) -> "Struct":
        return Struct(self[name])

    def structs(self, name: str) -> list["Struct"]:
        return [Struct(each) for each in self._list(name)]

    def texts(self, name: str) -> list[str]:
        """The engine takes a lone string for some lists."""
        values = [self[name]] if isinstance(self[name], str) else self._list(name)
        texts = [each for each in values if isinstance(each, str)]
        if len(texts) != len(values):
            raise malformed(f"{name} has the wrong type")
        return texts

    def nonzero_except(self, known: frozenset[str]) -> list[str]:
        """The other fields that are not at their zero value. `known` is in lower case."""
        return [name for name, value in self._members.items() if value and name.lower() not in known]


def field_names(names: str) -> frozenset[str]:
    return frozenset(names.lower().split())
