"""Appends events to an effect log. docs/records.md describes the format."""

import contextlib
import hashlib
import json
import os

from fumehood.base.files import write_all
from fumehood.base.text import Json, portable

FORMAT = 1
EVENTS_PER_SEAL = 256

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def _lines(events: list[Json]) -> bytes:
    text = _encode(events)
    if "\\udc" in text:
        text = _encode(portable(events))
    # One call to the encoder is far quicker than one an event. A string cannot hold these bare quotes.
    return text[1:-1].replace('},{"kind":', '}\n{"kind":').encode() + b"\n"


class LogWriter:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._size = 0
        self._next_number = 0
        self._seal = ""

    def append(self, events: list[Json]) -> None:
        """All or nothing: after an OSError the log is as it was. "kind" must be each event's first key."""
        number, seal = self._next_number, self._seal
        chunks = []
        for start in range(0, len(events), EVENTS_PER_SEAL):
            batch = events[start : start + EVENTS_PER_SEAL]
            for event in batch:
                event["seq"] = number
                number += 1
            lines = _lines(batch)
            seal = hashlib.sha256(seal.encode() + lines).hexdigest()
            chunks += [lines, f'{{"kind":"seal","through":{number - 1},"hash":"{seal}"}}\n'.encode()]
        data = b"".join(chunks)
        try:
            write_all(self._descriptor, data)
        except OSError:
            with contextlib.suppress(OSError):
                os.ftruncate(self._descriptor, self._size)
            raise
        self._size += len(data)
        self._next_number, self._seal = number, seal
