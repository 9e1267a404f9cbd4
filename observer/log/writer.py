"""Appends events to an effect log. docs/reference/log.md describes the format."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from fumehood.base.files import write_all
from fumehood.base.hashing import sha256
from fumehood.base.text import json_text

if TYPE_CHECKING:
    from fumehood.observer.events import Event, Header


# They differ only in that each seal of the second has a signature, which 0.1.0 would take for damage.
UNSIGNED_FORMAT, SIGNED_FORMAT = 1, 2
FORMAT = SIGNED_FORMAT  # the latest
EVENTS_PER_SEAL = 256

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def open_lines(events: Sequence[Header | Event]) -> list[str]:
    """Each event's line, as far as its "seq". "kind" must be its first key."""
    if not events:
        return []
    text = json_text(events, _encode)
    # One call to the encoder is far quicker than one an event. A string cannot hold these bare quotes.
    return text[1:-2].replace('},{"kind":', '\n{"kind":').split("\n")


class LogWriter:
    def __init__(self, descriptor: int, sign: Callable[[str], str] | None = None) -> None:
        self._descriptor, self._sign = descriptor, sign
        self.size = 0
        self._next_number = 0
        self._seal = ""

    def append(self, events: Sequence[Header | Event]) -> None:
        self.append_lines(open_lines(events))

    def append_lines(self, lines: list[str]) -> None:
        """All or nothing: after an OSError the log is as it was."""
        number, seal = self._next_number, self._seal
        chunks = []
        for start in range(0, len(lines), EVENTS_PER_SEAL):
            batch = lines[start : start + EVENTS_PER_SEAL]
            block = "".join([f'{line},"seq":{each}}}\n' for each, line in enumerate(batch, number)]).encode()
            number += len(batch)
            seal = sha256(seal.encode() + block).hexdigest()
            signed = f',"signature":"{self._sign(seal)}"' if self._sign else ""
            chunks += [block, f'{{"kind":"seal","through":{number - 1},"hash":"{seal}"{signed}}}\n'.encode()]
        data = b"".join(chunks)
        try:
            write_all(self._descriptor, data)
        except OSError:
            with contextlib.suppress(OSError):
                os.ftruncate(self._descriptor, self.size)
            raise
        self.size += len(data)
        self._next_number, self._seal = number, seal
