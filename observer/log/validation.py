"""The one check between JSON from anywhere and the types of observer/events.py.

A field that the definition does not name is let by, since a later version may have added it.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, cast, final

from fumehood.observer.log.shapes import HEADER, SHAPES, Shape

if TYPE_CHECKING:
    from fumehood.observer.events import Event, Header, Seal

_NOTHING = (None, ...)
_pattern = cache(re.compile)


@final
class UnknownEvent(dict[str, object]):
    """Of a kind that a later version wrote."""

    @property
    def kind(self) -> str:
        return str(self["kind"])


class MisfitError(Exception):
    """Its argument names the field that is missing or of the wrong type."""


def as_header(fields: Mapping[str, object]) -> Header:
    """Raises MisfitError."""
    if name := _misfit(fields, HEADER):
        raise MisfitError(name)
    return cast("Header", fields)


def as_event(fields: Mapping[str, object]) -> Event | Seal | UnknownEvent | None:
    """For any line but the first. None if it is damaged."""
    kind = fields.get("kind")
    if type(kind) is not str:
        return None
    if (shape := SHAPES.get(kind)) is None:
        return None if kind == "header" else UnknownEvent(fields)
    return None if _misfit(fields, shape) else fields  # type: ignore[return-value]


def _misfit(fields: Mapping[str, object], shape: Shape) -> str | None:
    for name, types, content in shape:
        value = fields.get(name, ...)
        # By exact type, since `true` is no number.
        if type(value) not in types or (content and value not in _NOTHING and not _holds(value, content)):
            return name
    return None


def _holds(value: object, content: str | set[type] | Shape) -> bool:
    if type(content) is str:
        return type(value) is str and _pattern(content).fullmatch(value) is not None
    if type(content) is tuple and type(value) is dict:
        return not _misfit(value, content)
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    if isinstance(content, set):
        return content.issuperset(map(type, items))
    return all(isinstance(each, dict) and _holds(each, content) for each in items)
