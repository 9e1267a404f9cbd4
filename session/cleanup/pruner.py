"""Chooses the ended records that an age or a total size has no room for."""

import os
import time
from collections import Counter, defaultdict, deque
from collections.abc import Container, Iterable
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.times import seconds_since_epoch
from fumehood.service.cleanup.removal import describe
from fumehood.session.snapshots import usage_of_stores
from fumehood.snapshot.sweep import Usage
from fumehood.state.folder import StateFolder


class Stored(NamedTuple):
    session: str
    size: int
    ended: float
    uid: int | None  # None if the record is too damaged to tell
    reason: str = ""  # the flag that chose it


class Limits(NamedTuple):
    older_than: float | None
    max_size: int | None
    # These two hold `max_size` back.
    min_age: float | None = None
    user_share: int | None = None
    archived: Container[str] | None = None  # if an archive is set up, only these may go


class Choice(NamedTuple):
    records: list[Stored]  # each user's oldest first
    left: int
    unclaimed: dict[str, int]  # by store: bytes that no record needs, as after an interrupted snapshot
    unarchived: list[str]  # that would go if an archive had them


class _StoreUse:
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
    summary = summary or describe(state, session)
    return Stored(session, size, ended, summary.uid if summary else None)


class _Ledger:
    """The bytes that each user's records and snapshot contents take, as records are chosen."""

    def __init__(self, state: StateFolder, records: list[Stored], usages: list[Usage]) -> None:
        owners = {state.store(each.uid): each.uid for each in records if each.uid is not None}
        self._stores = [(owners.get(usage.folder), _StoreUse(usage)) for usage in usages]
        self.unclaimed = {
            usage.folder: sum(usage.sizes.values()) - store.size
            for usage, (_, store) in zip(usages, self._stores, strict=True)
        }
        self.used = Counter[int | None]()
        for record in records:
            self.used[record.uid] += record.size
        for uid, store in self._stores:
            self.used[uid] += store.size
        self.chosen: list[Stored] = []

    def take(self, record: Stored, reason: str) -> None:
        self.used[record.uid] -= record.size
        size = record.size
        for uid, store in self._stores:
            self.used[uid] -= (freed := store.release(record.session))
            size += freed
        self.chosen.append(record._replace(size=size, reason=reason))


def _make_room(ledger: _Ledger, oldest_first: list[Stored], max_size: int, share: int | None) -> None:
    """With shares, whoever takes the most gives first, and nobody gives who is within theirs."""
    queues: defaultdict[int | None, deque[Stored]] = defaultdict(deque)
    for record in oldest_first:
        queues[None if share is None else record.uid].append(record)
    while ledger.used.total() > max_size:
        givers = [
            uid for uid, queue in queues.items() if queue and (share is None or ledger.used[uid] > share)
        ]
        if not givers:
            return
        ledger.take(queues[max(givers, key=ledger.used.__getitem__)].popleft(), "max-size")


def _take(state: StateFolder, ledger: _Ledger, records: Iterable[Stored], limits: Limits) -> _Ledger:
    now, candidates = time.time(), []
    for record in records:
        # A session has its lock from before its record is made until it has been cleared up.
        if state.is_uncleared(record.session):
            continue
        if limits.older_than is not None and now - record.ended >= limits.older_than:
            ledger.take(record, "older-than")
        elif limits.min_age is None or now - record.ended >= limits.min_age:
            candidates.append(record)
    if limits.max_size is not None:
        _make_room(ledger, candidates, limits.max_size, limits.user_share)
    return ledger


def choose(state: StateFolder, limits: Limits) -> Choice:
    """The records to delete, and the bytes that stay. Live ones count, and are kept."""
    records = sorted((_measure(state, session) for session in state.recorded()), key=lambda each: each.ended)
    usages, archived, spared = usage_of_stores(state), limits.archived, []
    ledger = _take(state, _Ledger(state, records, usages), records, limits)
    if archived is not None:
        spared = [each.session for each in ledger.chosen if each.session not in archived]
        safe = (each for each in records if each.session in archived)
        ledger = _take(state, _Ledger(state, records, usages), safe, limits)
    return Choice(ledger.chosen, ledger.used.total(), ledger.unclaimed, spared)
