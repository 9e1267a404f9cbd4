"""Checks the shape of each request, before root acts on any of it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, cast, get_args

from fumehood.base.errors import FumehoodError
from fumehood.protocol.plan import WORD, Purpose

if TYPE_CHECKING:
    from fumehood.protocol.verbs import ToHandler

MAX_HELLO, MAX_REQUEST = 16 << 10, 8 << 20


def _fits(pattern: str) -> Callable[[object], bool]:
    return lambda value: isinstance(value, str) and re.fullmatch(pattern, value) is not None


def _is_number(*kinds: type) -> Callable[[object], bool]:
    return lambda value: type(value) in kinds and 0 <= cast(float, value) < 1 << 53


def _is(*kinds: type) -> Callable[[object], bool]:
    return lambda value: isinstance(value, kinds)


_SESSION = {"session": _fits("[A-Za-z0-9]{1,64}")}
# The whole list of verbs. protocol/verbs.py says what each does.
VERBS: dict[str, dict[str, Callable[[object], bool]]] = {
    "delegate": {},
    "hello": {
        "version": _is(str),
        "state_folder": _is(str),
        "purpose": get_args(Purpose).__contains__,
        "profile": _fits(WORD),
    },
    "start": {"plan": _is(dict)},
    "give-up": {},
    "store": {"uid": _is_number(int), "size": _is_number(int), "is_total": _is(bool)},
    "clear": _SESSION,
    "remove": _SESSION,
    "reap": {"older_than": _is_number(int, float), "profile": _is(str, type(None))},
    "check": {},
}


def bad_request(why: str) -> FumehoodError:
    return FumehoodError(
        f"the request was refused: {why}", "Use the `fumehood` that belongs to the service's installation."
    )


def parse_request(message: Mapping[str, object]) -> ToHandler:
    """A plan is left to `SessionPlan.from_json`."""
    fields = dict(message)
    kind = str(fields.pop("kind", None))
    fields.pop("ticket", None)
    if (shape := VERBS.get(kind)) is None:
        raise bad_request(f"its verb is none of {', '.join(VERBS)}")
    if fields.keys() != shape.keys():
        raise bad_request(f"{kind} takes exactly these fields: {', '.join(shape)}")
    for name, is_valid in shape.items():
        if not is_valid(fields[name]):
            raise bad_request(f"the {name} of {kind} is not valid")
    return cast("ToHandler", message)
