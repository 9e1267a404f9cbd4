"""The format of the counter files. Supervisors of several versions share them."""

import errno
import json
import os
import zlib
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from fumehood.base.files import read_json, replace_json

MAX_PROFILES = 32
OTHER = "other"
_RESERVED = frozenset({"default", OTHER})
_MAX_BYTES = 64 << 20
_LARGEST_NUMBER = 2**63
# These say nothing about the file.
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)

Canary = tuple[float, bool]  # when it last ran, and whether it passed


class DamagedError(Exception):
    """The file is there, and cannot be believed."""


def _is_number(value: object, kinds: tuple[type, ...] = (int,)) -> bool:
    return type(value) in kinds and 0 <= value < _LARGEST_NUMBER  # type: ignore[operator]


def _are_counts(counts: dict[str, int]) -> bool:
    return all(map(_is_number, counts.values()))


def _is_label(text: str) -> bool:
    return text.isascii() and text.isprintable()


def _is_canary(canary: Canary) -> bool:
    return len(canary) == 2 and _is_number(canary[0], (int, float)) and isinstance(canary[1], bool)


class SessionMetrics(NamedTuple):
    """One session's metrics."""

    profile: str
    backend: str
    counts: dict[str, int]
    gauges: dict[str, int]
    state: str = "running"
    canary: Canary | None = None
    pins: str | None = None
    attached: bool = True

    def is_sound(self) -> bool:
        return (
            all(map(_is_label, (self.profile, self.backend, self.state)))
            and all(map(_are_counts, (self.counts, self.gauges)))
            and (self.canary is None or _is_canary(self.canary))
            and isinstance(self.attached, bool)
        )


class Totals(NamedTuple):
    counts: dict[str, dict[str, int]]  # by profile; one that is here has its label for good
    canaries: dict[str, Canary]  # by back end
    # Sessions that are in these metrics, although their own file may still be there.
    merged: list[str]
    record_bytes: int | None = None  # of the merged sessions; None until they have been measured

    def is_sound(self) -> bool:
        return (
            all(map(_are_counts, self.counts.values()))
            and all(map(_is_canary, self.canaries.values()))
            and isinstance(self.merged, list)
            and all(map(_is_label, (*self.counts, *self.canaries, *self.merged)))
            and (self.record_bytes is None or _is_number(self.record_bytes))
        )

    def is_full(self) -> bool:
        return len(self.counts.keys() - _RESERVED) >= MAX_PROFILES

    def label(self, profile: str) -> str:
        """No profile ever leaves, so the answer never changes once the profile has been added."""
        return profile if profile in self.counts or profile in _RESERVED or not self.is_full() else OTHER

    def add(self, session: SessionMetrics) -> None:
        label = self.label(session.profile)
        counts = Counter(self.counts.get(label))
        counts.update(session.counts)
        self.counts[label] = counts
        if session.canary and session.canary[0] > self.canaries.get(session.backend, (0,))[0]:
            self.canaries[session.backend] = session.canary


_Content = TypeVar("_Content", SessionMetrics, Totals)


def _checksum(fields: Mapping[str, object]) -> int:
    return zlib.crc32(json.dumps(fields).encode())


def store(path: str, content: SessionMetrics | Totals) -> None:
    fields = content._asdict()
    replace_json(path, {**fields, "checksum": _checksum(fields)})


def load(path: str, kind: type[_Content]) -> _Content | None:
    """None if there is no such file. Earlier versions wrote no checksum, and later ones may add fields."""
    try:
        if os.stat(path).st_size > _MAX_BYTES:
            raise DamagedError(path)
        fields = read_json(path)
        checksum = fields.pop("checksum", None)
        content = kind(**{name: fields[name] for name in kind._fields if name in fields})
        if checksum in (None, _checksum(fields)) and content.is_sound():
            return content
    except FileNotFoundError:
        return None
    except OSError as error:
        if error.errno in _SHORTAGES:
            raise
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
        pass
    raise DamagedError(path)
