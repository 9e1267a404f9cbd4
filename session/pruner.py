"""Chooses the ended records that an age or a total size has no room for."""

import os
import time
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.times import seconds_since_epoch
from fumehood.session.state import StateFolder


class Stored(NamedTuple):
    session: str
    size: int
    ended: float


def _measure(state: StateFolder, session: str) -> Stored:
    """A record whose summary is damaged or missing goes by its files' times."""
    size, ended = 0, 0.0
    with suppress(OSError), os.scandir(state.record(session)) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                status = entry.stat(follow_symlinks=False)
                size, ended = size + status.st_size, max(ended, status.st_mtime)
    if (summary := state.stored_summary(session)) and summary.ended_at:
        with suppress(ValueError, TypeError):
            ended = seconds_since_epoch(summary.ended_at)
    return Stored(session, size, ended)


def choose(state: StateFolder, older_than: float | None, max_size: int | None) -> tuple[list[Stored], int]:
    """The records to delete, the oldest first, and the bytes that stay. Live ones count, and are kept."""
    records = sorted((_measure(state, session) for session in state.recorded()), key=lambda each: each.ended)
    total, chosen, now = sum(each.size for each in records), [], time.time()
    for record in records:
        is_old = older_than is not None and now - record.ended >= older_than
        # A session has its lock from before its record is made until it has been cleared up.
        if (is_old or (max_size is not None and total > max_size)) and not state.is_uncleared(record.session):
            chosen.append(record)
            total -= record.size
    return chosen, total
