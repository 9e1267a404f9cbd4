"""Checks a policy file's keys and values, and says how to mend the first mistake."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from fumehood.base.errors import FumehoodError
from fumehood.base.text import closest
from fumehood.policy.kinds import READ_LEVEL
from fumehood.policy.model import MAX_RULES, Credential
from fumehood.policy.sources.schema import PolicyFile
from fumehood.policy.table import ROWS, SECTIONS, keys_of

_PLACES = {tuple(row.key.split(".")): row for row in ROWS.values()}
# The names of the flags, which people carry over to the file. One of a single word is close to its key.
_FLAGS = {row.word.replace("-", "_"): place for place, row in _PLACES.items() if "-" in row.word}
_COMPLAINTS = {
    "list_type": "must be a list of strings",
    "string_type": "must hold strings only",
    "bool_type": "must be true or false, without quotes",
    "int_type": "must be a whole number, without quotes",
    "float_type": "is not a duration",
    "finite_number": "is not a duration",
    "literal_error": f"must be one of {', '.join(READ_LEVEL.words)}",
    "dict_type": "must be a table",
    "greater_than": "must be more than 0",
    "less_than_equal": "is too large",
}


def validate(document: Mapping[str, object], path: str) -> None:
    if _count_rules(document) > MAX_RULES:
        raise FumehoodError(
            f"{path} has more than {MAX_RULES:,} rules", "Name folders or globs, and not single files."
        )
    try:
        PolicyFile.model_validate(document)
    except ValidationError as error:
        cause, fix = _explain(error.errors(include_url=False)[0])
        more = f" (and {error.error_count() - 1:,} more)" if error.error_count() > 1 else ""
        raise FumehoodError(f"{path}: {cause}{more}", fix) from None


def _count_rules(document: Mapping[str, object]) -> int:
    """Of a document that may not be valid."""
    sections = [value for value in document.values() if isinstance(value, Mapping)]
    values = [*document.values(), *(value for section in sections for value in section.values())]
    tables = [value for section in sections for value in section.values() if isinstance(value, Mapping)]
    return sum(len(value) for value in values if isinstance(value, list)) + sum(map(len, tables))


def _explain(mistake: Any) -> tuple[str, str]:
    place = tuple(part[:80] for part in mistake["loc"][:2] if isinstance(part, str))
    name = ".".join(place)
    if place == ("network", "credentials") and (mistake["type"] != "value_error" or mistake["loc"][3:]):
        return _explain_credential(mistake)
    if place == ("docker", "socket") and mistake["type"] == "string_type":
        return f"'{name}' must be one path", f"For example: socket = {_example(place)}"
    if mistake["type"] == "extra_forbidden":
        return _explain_key(place, mistake["input"])
    if mistake["type"] == "model_type":
        return f"'{name}' must be a section", f"Write [{name}] on a line, and under it {_listed_keys(name)}."
    if isinstance(reason := getattr(mistake.get("ctx", {}).get("error"), "__cause__", None), FumehoodError):
        return f"in '{name}', {reason.cause}", reason.fix
    complaint = _COMPLAINTS.get(mistake["type"]) or mistake["msg"].removeprefix("Value error, ")
    return f"'{name}' {complaint}", f"For example: {place[-1]} = {_example(place)}"


def _explain_credential(mistake: Any) -> tuple[str, str]:
    fix = "A credential takes variable, upstream and base_url_variable, and may have header and prefix."
    if len(mistake["loc"]) < 4:
        return "'network.credentials' must be a list of tables", "Begin each with [[network.credentials]]."
    which, key = f"credential {mistake['loc'][2] + 1}", mistake["loc"][3][:80]
    if mistake["type"] == "missing":
        return f"{which} has no '{key}'", fix
    if mistake["type"] == "extra_forbidden":
        meant = closest(key, Credential._fields)
        return f"unknown key '{key}' in {which}", f"Did you mean '{meant}'?" if meant else fix
    return f"'{key}' of {which} must be a string, and not an empty one", fix


def _explain_key(place: tuple[str, ...], value: object) -> tuple[str, str]:
    name = ".".join(place)
    if any("notif" in key.lower() for key in (name, *(value if isinstance(value, dict) else ()))):
        return (
            f"'{name}' is refused: no policy file can set a notify command, which runs outside the session",
            "Remove it, and use `fumehood run --notify` or $FUMEHOOD_NOTIFY.",
        )
    if len(place) == 1 and isinstance(value, dict):
        guess = f"Did you mean [{meant}]? " if (meant := closest(name, SECTIONS)) else ""
        return f"unknown section [{name}]", f"{guess}The sections are {', '.join(SECTIONS)}."
    return f"unknown key '{name}'", _suggestion(place)


def _suggestion(place: tuple[str, ...]) -> str:
    section, key = place[:-1], place[-1]
    # Of two keys with one name, the later one here wins: that of the section at hand.
    places = {each[-1]: each for each in sorted(_PLACES, key=lambda each: each[:-1] == section)}
    places |= _FLAGS | {".".join(each): each for each in _PLACES}
    nearby = [name for name, each in places.items() if each[:-1] == section]
    match = key if key in places else closest(key, nearby) or closest(key, places)
    if match is None:
        if section:
            return f"[{section[0]}] takes {_listed_keys(section[0])}."
        return f"The top of the file takes presets, and then the sections {', '.join(SECTIONS)}."
    meant = places[match]
    if meant[:-1] == section:
        return f"Did you mean '{meant[-1]}'?"
    where = f"under [{meant[0]}]" if len(meant) > 1 else "at the top, before any section"
    return f"Did you mean '{meant[-1]}'? It belongs {where}."


def _listed_keys(section: str) -> str:
    return ", ".join(keys_of(section))


def _example(place: tuple[str, ...]) -> str:
    return json.dumps(_PLACES[place].example, separators=(", ", " = "))
