"""What the stream carries, and its native form."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from fumehood.base.text import json_text
from fumehood.observer.events import Header

# An event, or one of the follower's own notices. All have `kind`, `time` and `seq`.
Fields = Mapping[str, Any]
MISSED = "missed"
# The stream needs these two names for the key.
_RENAMED = {"host": "remote_host", "session": "other_session"}
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Line(NamedTuple):
    host: str
    session: str | None
    event: Fields
    text: str  # one JSON object


class Format(Protocol):
    """One for each session."""

    def __init__(self, host: str, session: str | None, header: Header | None) -> None: ...

    def recall(self, event: Fields) -> None:
        """Takes each exec that an earlier run of the follower has delivered."""

    def objects(self, event: Fields) -> Iterator[Fields]: ...


def text_of(fields: Fields) -> str:
    return json_text(fields, _encode)


class Native:
    def __init__(self, host: str, session: str | None, header: Header | None) -> None:
        self._key = {"session": session, "host": host}

    def recall(self, event: Fields) -> None:
        pass

    def objects(self, event: Fields) -> Iterator[Fields]:
        if event["kind"] != "header" and ("host" in event or "session" in event):
            event = {_RENAMED.get(name, name): value for name, value in event.items()}
        yield {**event, **self._key}
