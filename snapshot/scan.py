"""Takes the snapshot of the roots. Call it with the file rights of the session's owner."""

import json
import os
import stat
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.paths import ancestors, parent
from fumehood.linux.mount_table import MountTable
from fumehood.snapshot.capture import HIDDEN, UNREADABLE, Budget, LeftOutError
from fumehood.snapshot.index import LEFT_OUT, Index, parse_index, stamp_of
from fumehood.snapshot.store import MAX_INDEX, Store, digest_of, read_file

if TYPE_CHECKING:
    from fumehood.observer.events import SnapshotFacts


MAX_NAMES = 1_000_000
MAX_NAMED = 100
_PAST_NAMES = f"past the first {MAX_NAMES:,} names"
# A file can change again within one tick of its filesystem's clock, and keep its times.
_FINE_TICK_NS, _COARSE_TICK_NS = 20 * 10**6, 2 * 10**9
_REPLACEABLE = ("/node_modules/", "/.venv/", "/target/", ".git/objects/")
# On these, each change moves a file's times, unless it is mapped already. On tmpfs, a mapping never does.
_TIMED_FILESYSTEMS = frozenset({"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "xfs"})


class Snapshot(NamedTuple):
    store: str
    session: str
    digests: dict[str, str]  # of each root's index
    closed: frozenset[str]  # the paths that it did not enter
    facts: "SnapshotFacts"

    def load_index(self, root: str) -> Index | None:
        """None if it is gone or damaged."""
        data = read_file(Store(self.store).index_of(root, self.session), MAX_INDEX)
        return parse_index(data) if data and digest_of(data) == self.digests[root] else None


class _Wanted(NamedTuple):
    entries: dict[str, str]
    name: str
    path: str
    status: os.stat_result


def outermost(roots: Collection[str]) -> list[str]:
    return [root for root in roots if set(roots).isdisjoint(ancestors(root))]


class Scan:
    """Listing finds what the store lacks; `copy` then reads only that."""

    def __init__(self, store: Store, earlier: dict[str, Index], closed: frozenset[str]) -> None:
        """`earlier` has an index of each root, which may be empty. `closed` paths must not be kept."""
        self._store, self._earlier, self._closed = store, earlier, closed
        self._wanted: list[_Wanted] = []
        self._left_out: list[tuple[str, str]] = []
        self._names = self._files = self._known_bytes = 0
        self._indexes = {root: self._list(root, index) for root, index in earlier.items()}

    @classmethod
    def for_session(
        cls, store: Store, session: str, roots: Collection[str], closed: frozenset[str]
    ) -> "Scan":
        earlier = {}
        for root in outermost(roots):
            store.borrow_index(root, session)
            earlier[root] = parse_index(read_file(store.index_of(root, session), MAX_INDEX)) or {}
        return cls(store, earlier, closed)

    def sizes_to_copy(self) -> list[int]:
        return [each.status.st_size for each in self._wanted]

    def differences(self) -> set[str]:
        """Each path that may not be as the earlier indexes have it."""
        paths = {each.path for each in self._wanted}
        for root, index in self._indexes.items():
            for folder in index.keys() | self._earlier[root].keys():
                entries = index.get(folder, {}).items() ^ self._earlier[root].get(folder, {}).items()
                paths.update(f"{folder.rstrip('/')}/{name}" for name, _ in entries)
        return paths

    def _list(self, root: str, earlier: Index) -> Index:
        index: Index = {parent(root): {os.path.basename(root): f"{os.stat(root).st_mode} 0 0 0 0 "}}
        pending = deque([root])
        while pending:
            folder = pending.popleft()
            try:
                if folder in self._closed or self._names > MAX_NAMES:
                    raise LeftOutError(HIDDEN if folder in self._closed else _PAST_NAMES)
                index[folder] = self._list_folder(folder, earlier.get(folder, {}), pending)
            except (OSError, LeftOutError) as error:
                reason = UNREADABLE if isinstance(error, OSError) else str(error)
                index[parent(folder)][os.path.basename(folder)] += self._leave_out(f"{folder}/", reason)
        return index

    def _list_folder(self, folder: str, earlier: dict[str, str], pending: deque[str]) -> dict[str, str]:
        entries: dict[str, str] = {}
        prefix, inner = folder.rstrip("/") + "/", []
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            for name in os.listdir(descriptor):
                try:
                    status = os.lstat(name, dir_fd=descriptor)
                except FileNotFoundError:
                    continue
                mode, stamp, known = status.st_mode, stamp_of(status), earlier.get(name)
                if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
                    entries[name] = f"{mode} 0 0 0 0 "
                    inner += [prefix + name] * stat.S_ISDIR(mode)
                elif self._closed and prefix + name in self._closed:
                    entries[name] = stamp + self._leave_out(prefix + name, HIDDEN)
                elif (
                    type(known) is str
                    and known[:-64] == stamp
                    and LEFT_OUT not in known
                    and self._store.has(known[-64:], status.st_size)
                ):
                    entries[name] = known
                    self._files += 1
                    self._known_bytes += status.st_size
                else:
                    self._wanted.append(_Wanted(entries, name, prefix + name, status))
        finally:
            os.close(descriptor)
        self._names += len(entries)
        pending += inner
        return entries

    def _leave_out(self, path: str, reason: str) -> str:
        if reason != HIDDEN:
            self._left_out.append((path, reason))
        return LEFT_OUT + reason

    def copy(self, session: str, mounts: MountTable, advance: Callable[[int], object]) -> Snapshot:
        budget = Budget(self._store, self._known_bytes)
        for wanted in _by_worth(self._wanted):
            is_timed = mounts.containing(wanted.path).kind in _TIMED_FILESYSTEMS
            wanted.entries[wanted.name] = self._copy_one(wanted, budget, is_timed=is_timed)
            advance(wanted.status.st_size)
        digests = {root: self._save(root, session, index) for root, index in self._indexes.items()}
        self._store.hold(session, digests, ())
        facts: SnapshotFacts = {
            "files": self._files,
            "bytes": budget.used,
            "left_out": [{"path": path, "reason": reason} for path, reason in self._left_out[:MAX_NAMED]],
            "left_out_count": len(self._left_out),
        }
        return Snapshot(self._store.folder, session, digests, self._closed, facts)

    def _copy_one(self, wanted: _Wanted, budget: Budget, *, is_timed: bool) -> str:
        """An entry has times only if the next snapshot can tell by them that the file has not changed."""
        now, listed = time.time_ns(), wanted.status
        try:
            digest, (_, status, has_writer) = budget.keep(
                wanted.path, listed.st_mode, listed.st_size, seeks_writer=is_timed
            )
        except LeftOutError as reason:
            return stamp_of(listed) + self._leave_out(wanted.path, str(reason))
        self._files += 1
        is_fresh = status.st_ctime_ns > now - (
            _FINE_TICK_NS if status.st_ctime_ns % 10**9 else _COARSE_TICK_NS
        )
        if is_fresh or has_writer or not is_timed:
            return f"{status.st_mode} {status.st_size} 0 0 {status.st_ino} {digest}"
        return stamp_of(status) + digest

    def _save(self, root: str, session: str, index: Index) -> str:
        data = (
            read_file(self._store.index_of(root, session), MAX_INDEX)
            if index == self._earlier[root]
            else None
        )
        if data is None:
            self._store.put_index(root, session, data := json.dumps(index, separators=(",", ":")).encode())
        return digest_of(data)


def _by_worth(wanted: Iterable[_Wanted]) -> list[_Wanted]:
    """If a limit is reached, it should cost what can be fetched or built again."""
    return sorted(wanted, key=lambda each: any(part in each.path for part in _REPLACEABLE))
