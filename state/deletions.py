"""The list of deleted records. From it a follower learns of those that came and went while it was away."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.files import replace_file
from fumehood.base.times import now
from fumehood.state.folder import StateFolder

# About 35,000 lines. Past that, the older half goes.
_MOST_BYTES = 4 << 20
_TAIL = 1024


class Deletion(NamedTuple):
    number: int  # from 1, with none left out
    session: str
    uid: int | None
    time: str
    reason: str


def path_of(state: StateFolder) -> str:
    return f"{state.path}/deleted.jsonl"


def _latest_first(data: bytes) -> Iterator[Deletion]:
    for line in reversed(data.splitlines()):
        with suppress(ValueError, TypeError):
            deletion = Deletion(*json.loads(line))
            if isinstance(deletion.number, int) and str(deletion.session).isalnum():
                yield deletion


def latest_first(state: StateFolder) -> Iterator[Deletion]:
    with suppress(FileNotFoundError), open(path_of(state), "rb") as file:
        yield from _latest_first(file.read())


def note(state: StateFolder, session: str, uid: int | None, reason: str) -> None:
    """For root, one writer at a time, before the record goes."""
    with open(path := path_of(state), "a+b") as file:
        os.fchmod(file.fileno(), 0o644)
        file.seek(max(0, (size := file.seek(0, os.SEEK_END)) - _TAIL))
        last = next(_latest_first(file.read()), None)
        # The line before may have been cut short by a full disk.
        line = f"\n{json.dumps(Deletion(last.number + 1 if last else 1, session, uid, now(), reason))}"
        file.write(line.encode())
        if size > _MOST_BYTES:
            file.seek(size // 2)
            replace_file(path, file.read(), f"{path}.new", lambda descriptor: os.fchmod(descriptor, 0o644))
