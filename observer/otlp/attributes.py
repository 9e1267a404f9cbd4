"""Makes a record's values fit for OTLP: valid Unicode, 64-bit numbers and a known size."""

import re
from collections.abc import Mapping

from fumehood.base.text import portable

Attributes = dict[str, int | str | list[str]]

MAX_VALUE = 48 << 10  # characters; the kernel's paths and an exec's recorded arguments are shorter
_FRAMING = 12  # at least what protobuf puts around a key or a value
_STRAY_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")


def _text(text: str) -> str:
    return text if text.isascii() else _STRAY_SURROGATE.sub("\ufffd", text)


def _shortened(value: str | list[str]) -> str | list[str]:
    if isinstance(value, str):
        return value[:MAX_VALUE]
    kept, room = [], MAX_VALUE
    for item in value:
        if room <= 0:
            break
        kept.append(item[:room])
        room -= len(item) + 1
    return kept


def fit(fields: Mapping[str, object]) -> Attributes:
    """Leaves out what is unknown, and names under `fumehood.shortened` whatever it had to cut."""
    fitted: Attributes = {}
    shortened: list[str] = []
    for key, value in fields.items():
        if isinstance(value, int) and abs(value) < 1 << 63:
            fitted[key] = value
        elif value is not None:
            whole = [*map(_text, value)] if isinstance(value, list) else _text(str(value))
            fitted[key] = _shortened(whole)
            if fitted[key] != whole:
                shortened.append(key)
                fitted["fumehood.shortened"] = shortened
    attributes: Attributes = portable(fitted)
    return attributes


def encoded_size(value: object) -> int:
    """An upper bound."""
    if isinstance(value, str):
        return _FRAMING + len(value.encode(errors="replace"))
    if isinstance(value, dict):
        return _FRAMING + sum(encoded_size(key) + encoded_size(item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return _FRAMING + sum(map(encoded_size, value))
    return 2 * _FRAMING
