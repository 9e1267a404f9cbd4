"""Carries an agent's JSON state file over to where the agent looks in a session.

It goes one way only, so nothing that a session adds is run outside.
"""

import json
import os
import stat
from contextlib import suppress

from fumehood.base.files import replace_file

# Beside the copy lies the original as it was last carried over, to tell its changes from the sessions' own.
_BASE_SUFFIX = ".fumehood-base"
_MAX_BYTES = 256 << 20
_ABSENT = object()


def carry_over(original: str, copy: str) -> bool:
    """Whether there was anything new. Raises OSError or ValueError, and then has changed nothing."""
    content = _read(os.path.realpath(original))
    base = copy + _BASE_SUFFIX
    # A user who has linked one to the other has a single file.
    if os.path.realpath(original) == os.path.realpath(copy):
        return False
    if os.path.lexists(copy) and content == _read_own(base):
        return False
    outside, inside = _parsed(content), _parsed_own(copy)
    merged = _merged(_parsed_own(base), outside, inside) if inside else outside
    _replace(copy, json.dumps(merged, indent=2).encode())
    _replace(base, content)
    return True


def _merged(
    base: dict[str, object], outside: dict[str, object], inside: dict[str, object]
) -> dict[str, object]:
    """`inside`, with each change that led from `base` to `outside`."""
    merged = dict(inside)
    for key in (*outside, *base):
        before, now, own = (each.get(key, _ABSENT) for each in (base, outside, inside))
        if now == before:
            continue
        if now is _ABSENT:
            merged.pop(key, None)
        elif isinstance(now, dict) and isinstance(own, dict):
            merged[key] = _merged(before if isinstance(before, dict) else {}, now, own)
        else:
            merged[key] = now
    return merged


def _read(path: str, *, is_untrusted: bool = False) -> bytes:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY), "rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) or (is_untrusted and status.st_nlink > 1):
            raise ValueError("it is not a plain file")
        if status.st_size > _MAX_BYTES:
            raise ValueError(f"it is larger than {_MAX_BYTES >> 20} MiB")
        return file.read()


def _read_own(path: str) -> bytes:
    """A session can write there, and could have left a link to a file that is hidden from it."""
    with suppress(OSError, ValueError):
        return _read(path, is_untrusted=True)
    return b""


def _parsed(content: bytes) -> dict[str, object]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(content), dict):
            return value
    raise ValueError("it does not hold a JSON object")


def _parsed_own(path: str) -> dict[str, object]:
    with suppress(ValueError):
        return _parsed(_read_own(path))
    return {}


def _replace(path: str, content: bytes) -> None:
    replace_file(path, content, f"{path}.{os.urandom(6).hex()}")
