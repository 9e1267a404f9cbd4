"""Chooses the ended records that an age or a total size has no room for."""

import os
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.times import seconds_since_epoch
from fumehood.service.snapshots import usage_of_stores
from fumehood.snapshot.sweep import Usage
from fumehood.state.folder import StateFolder


class Stored(NamedTuple):
    session: str
    size: int
    ended: float


class Choice(NamedTuple):
    records: list[Stored]  # the oldest first
    left: int
    unclaimed: dict[str, int]  # by store: bytes that no record needs, as after an interrupted snapshot


class _Shares:
    """A content's bytes come free with the last session that needs it."""

    def __init__(self, usage: Usage) -> None:
        self._usage = usage
        self._sessions = Counter(group for groups in usage.needs.values() for group in groups)
        self._groups = Counter(digest for digests in usage.groups.values() for digest in digests)
        self.size = sum(usage.sizes.get(digest, 0) for digest in self._groups)

    def release(self, session: str) -> int:
        freed = 0
        for group in self._usage.needs.get(session, ()):
            self._sessions[group] -= 1
            for digest in () if self._sessions[group] else self._usage.groups[group]:
                self._groups[digest] -= 1
                freed += 0 if self._groups[digest] else self._usage.sizes.get(digest, 0)
        return freed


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


def choose(state: StateFolder, older_than: float | None, max_size: int | None) -> Choice:
    """The records to delete, and the bytes that stay. Live ones count, and are kept."""
    records = sorted((_measure(state, session) for session in state.recorded()), key=lambda each: each.ended)
    usages = usage_of_stores(state)
    stores = list(map(_Shares, usages))
    unclaimed = {
        usage.folder: sum(usage.sizes.values()) - store.size
        for usage, store in zip(usages, stores, strict=True)
    }
    total = sum(each.size for each in records) + sum(store.size for store in stores)
    chosen, now = [], time.time()
    for record in records:
        is_old = older_than is not None and now - record.ended >= older_than
        # A session has its lock from before its record is made until it has been cleared up.
        if (is_old or (max_size is not None and total > max_size)) and not state.is_uncleared(record.session):
            freed = record.size + sum(store.release(record.session) for store in stores)
            chosen.append(record._replace(size=freed))
            total -= freed
    return Choice(chosen, total, unclaimed)
