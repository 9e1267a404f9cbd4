"""The small files that metrics are made from. They hold no path, argument or name.

Each supervisor publishes its own, and merges it into the totals once, at its end. The totals are kept twice.
The spare is written first and read second, so that falling back on it never lowers a count.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import NamedTuple

from fumehood.base.files import read_json, remove_file, replace_json
from fumehood.observer.metrics import SUMMARY_NAME, shippers
from fumehood.observer.metrics.counter_files import Canary, DamagedError, SessionMetrics, Totals, load, store

_COPIES = ("totals.json", "totals.spare")
_SUFFIX = ".counters"
_STORE = ".store"
_SET_ASIDE = ".damaged"
# A file of its own, since an earlier version drops what it does not know from the totals.
_POLICY_BROKEN = "host-policy.broken"


class Reading(NamedTuple):
    totals: Totals  # with the live sessions' counts
    live: list[SessionMetrics]  # each under its label
    damaged: int
    store_bytes: int = 0
    is_host_policy_broken: bool = False
    followers: Mapping[str, shippers.Progress] = {}
    archives: Mapping[str, shippers.Progress] = {}

    def record_bytes(self) -> int:
        live = sum(each.gauges.get("record_bytes", 0) for each in self.live)
        return (self.totals.record_bytes or 0) + live + self.store_bytes


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def _bytes_in(folder: str) -> int:
    size = 0
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                is_folder = entry.is_dir(follow_symlinks=False)
                size += _bytes_in(entry.path) if is_folder else entry.stat(follow_symlinks=False).st_size
    return size


class CounterFolder:
    def __init__(self, folder: str, records: str) -> None:
        """Only those who write, and so are root, look into `records`."""
        self._folder = folder
        self._records = records
        self._labelled: set[str] = set()
        self._last_read: dict[str, SessionMetrics] = {}

    def _path(self, session: str) -> str:
        return f"{self._folder}/{session}{_SUFFIX}"

    def record_bytes(self, session: str) -> int:
        return _bytes_in(f"{self._records}/{session}")

    def publish(self, session: str, metrics: SessionMetrics) -> None:
        # The label is settled before the first count shows, so no count ever moves to another series.
        if metrics.profile not in self._labelled:
            with self._locked():
                totals = self._mended_totals()
                if (label := totals.label(metrics.profile)) not in totals.counts:
                    totals.counts[label] = {}
                    self._store(totals)
            self._labelled.add(metrics.profile)
        store(self._path(session), metrics)

    def has_file(self, session: str) -> bool:
        return os.path.lexists(self._path(session))

    def published(self, session: str) -> SessionMetrics | None:
        try:
            return load(self._path(session), SessionMetrics)
        except DamagedError:
            return None

    def _totals(self) -> tuple[Totals | None, list[str]]:
        """The first sound copy, and the paths of the damaged ones."""
        sound, damaged = None, []
        for path in (f"{self._folder}/{name}" for name in _COPIES):
            try:
                copy = load(path, Totals)
                sound = sound or copy
            except DamagedError:
                damaged.append(path)
        return sound, damaged

    @contextmanager
    def _locked(self) -> Iterator[None]:
        import fcntl  # not at the top: records are also read where there is none

        # Only root can open it, so no reader can hold up a session's end.
        descriptor = os.open(f"{self._folder}/lock", os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def _mended_totals(self) -> Totals:
        """Needs the lock."""
        totals, damaged = self._totals()
        if totals is None:
            # Kept for a person to read, and counted until one removes them: metrics have been lost.
            for path in damaged:
                os.rename(path, path + _SET_ASIDE)
            totals = Totals({}, {}, [])
        if damaged or totals.record_bytes is None:
            totals = self._measured(totals)
            self._store(totals)
        return totals

    def _is_merged(self, totals: Totals, session: str) -> bool:
        # A record gets its summary after its first metrics. With neither, it is only just starting.
        has_summary = os.path.exists(f"{self._records}/{session}/{SUMMARY_NAME}")
        return session in totals.merged or (has_summary and not self.has_file(session))

    def _measured(self, totals: Totals) -> Totals:
        ended = filter(partial(self._is_merged, totals), _names(self._records))
        return totals._replace(record_bytes=sum(map(self.record_bytes, ended)))

    def _store(self, totals: Totals) -> None:
        for name in reversed(_COPIES):
            store(f"{self._folder}/{name}", totals)

    def merge(self, session: str, metrics: SessionMetrics) -> None:
        """Safe to repeat after a crash at any point."""
        with self._locked():
            totals = self._mended_totals()
            if session not in totals.merged:
                totals.add(metrics)
                merged = [*filter(self.has_file, totals.merged), session]
                size = (totals.record_bytes or 0) + self.record_bytes(session)
                self._store(totals._replace(merged=merged, record_bytes=size))
            self.withdraw(session)

    def withdraw(self, session: str) -> None:
        remove_file(f"{self._path(session)}.new")
        remove_file(self._path(session))

    def count_start_failure(self, profile: str, backend: str = "", canary: Canary | None = None) -> None:
        self.merge(
            os.urandom(6).hex(), SessionMetrics(profile, backend, {"start_failures": 1}, {}, canary=canary)
        )

    def note_canary(self, backend: str, canary: Canary | None) -> None:
        """None forgets the back end."""
        with self._locked():
            totals = self._mended_totals()
            totals.canaries.pop(backend, None)
            if canary:
                totals.canaries[backend] = canary
            self._store(totals)

    def note_host_policy(self, *, is_broken: bool) -> None:
        path = f"{self._folder}/{_POLICY_BROKEN}"
        if is_broken:
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o644))
        elif os.path.lexists(path):
            remove_file(path)

    def _store_size(self, name: str) -> int:
        try:
            return int(read_json(f"{self._folder}/{name}"))
        except (OSError, ValueError, TypeError, OverflowError):
            return 0

    def store_size(self, uid: int) -> int:
        return self._store_size(f"{uid}{_STORE}")

    def note_store(self, uid: int, size: int, *, is_total: bool) -> None:
        """The bytes in a snapshot store, or those just added to it."""
        name = f"{uid}{_STORE}"
        with self._locked():
            replace_json(f"{self._folder}/{name}", size if is_total else size + self._store_size(name))

    def measure_records(self) -> None:
        """Puts right what a crash, or a removal by hand, did to the running sum."""
        with self._locked():
            self._store(self._measured(self._mended_totals()))

    @contextmanager
    def removing_record(self, session: str) -> Iterator[None]:
        """Around the removal of an ended record. That must work on a full disk, so nothing here can fail."""
        with ExitStack() as stack:
            totals = None
            with suppress(OSError):
                stack.enter_context(self._locked())
                totals = self._mended_totals()
            size = self.record_bytes(session)
            yield
            if totals and size:
                with suppress(OSError):
                    self._store(totals._replace(record_bytes=max(0, (totals.record_bytes or 0) - size)))

    def _unmerged(self, totals: Totals) -> tuple[dict[str, SessionMetrics], int]:
        """With the number of damaged files. For one of those, what this reader last saw in it stands."""
        names = _names(self._folder)
        found, damaged = {}, sum(name.endswith(_SET_ASIDE) for name in names)
        sessions = {name.removesuffix(_SUFFIX) for name in names if name.endswith(_SUFFIX)}
        for session in sorted(sessions.difference(totals.merged)):
            try:
                metrics = load(self._path(session), SessionMetrics)
            except DamagedError:
                metrics, damaged = self._last_read.get(session), damaged + 1
            if metrics:
                found[session] = metrics
        return found, damaged

    def read(
        self, correct: Callable[[str, SessionMetrics], SessionMetrics] = lambda _, metrics: metrics
    ) -> Reading:
        """`correct` amends what a supervisor last said."""
        stored, damaged_copies = self._totals()
        while True:
            totals = stored or Totals({}, {}, [])
            unmerged, damaged = self._unmerged(totals)
            # A session that ended meanwhile would be counted twice, or not at all.
            before, (stored, damaged_copies) = stored, self._totals()
            if stored == before:
                break
        self._last_read = unmerged
        live = []
        for session, metrics in unmerged.items():
            totals.add(metrics)
            live.append(correct(session, metrics)._replace(profile=totals.label(metrics.profile)))
        names = _names(self._folder)
        store_bytes = sum(self._store_size(name) for name in names if name.endswith(_STORE))
        return Reading(
            totals,
            live,
            damaged + len(damaged_copies),
            store_bytes,
            _POLICY_BROKEN in names,
            shippers.load(self._folder, shippers.FOLLOWER),
            shippers.load(self._folder, shippers.ARCHIVE),
        )
