"""The supervisor's side of the record: ring to log, the live counters, and the net changes at the end."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, filterfalse, groupby, islice
from time import CLOCK_BOOTTIME, clock_gettime_ns, time_ns
from typing import TYPE_CHECKING, Protocol, cast

from fumehood.base.errors import explain
from fumehood.base.gaps import Gap
from fumehood.base.text import counted
from fumehood.base.times import now
from fumehood.observer.live.baseline import Baseline
from fumehood.observer.live.denials import Denial
from fumehood.observer.live.disk import HostDisk
from fumehood.observer.live.notices import Notice, Notices
from fumehood.observer.live.other_names import MAX_NAMES, find_other_names
from fumehood.observer.live.repeats import Repeats
from fumehood.observer.live.translate import Translator
from fumehood.observer.log.capped import CappedLog
from fumehood.observer.log.writer import EVENTS_PER_SEAL, open_lines
from fumehood.observer.metrics.counts import count_event, series_key
from fumehood.observer.receipt.file_states import Transition
from fumehood.observer.receipt.net_changes import NetChanges, every_change
from fumehood.observer.receipt.runs_later import runs_later
from fumehood.observer.receipt.touched import Touched
from fumehood.probes import layout
from fumehood.probes.reader import ProbeReader
from fumehood.probes.ring import FRAME_BYTES

if TYPE_CHECKING:
    from fumehood.observer.events import Deny, Event, NetChange, Usage


_CHANGES_PER_WRITE, _AMPLE_FOR_A_CHANGE = 2048, 4096
_RECENT_DENIALS, _SECRETS_TOLD = 200, 1000
_COARSEST_FILE_TIME_NS = 10**9


def _runs_later(change: NetChange) -> bool:
    return runs_later(change["path"]) is not None


class Comparer(Protocol):
    def compare(
        self, touched: Touched, rule_for: Callable[[str], str], *, has_holes: bool
    ) -> tuple[NetChanges, list[Transition]]:
        """The net changes as their contents show them, and each path's state before and after."""


class Recorder:
    def __init__(
        self,
        probes: ProbeReader,
        translator: Translator,
        log: CappedLog,
        snapshot: Comparer | None,
        notices: Notices | None = None,
    ) -> None:
        self._notices = notices
        self.probes, self.translator, self.log = probes, translator, log
        self._snapshot = snapshot
        policy = translator.rules.policy
        self._baseline = Baseline(policy)
        self._started_ns = time_ns() - _COARSEST_FILE_TIME_NS
        self._touched = translator.touched
        self._repeats = Repeats()
        self._engine_sockets = frozenset(filter(None, (*policy.engine_sockets, policy.docker_socket)))
        self._worst_lag_ns = 0
        self._losses_logged = 0
        self.counts: Counter[str] = Counter()
        self._recent_denials: deque[Deny] = deque(maxlen=_RECENT_DENIALS)
        self.denials_seen = 0
        # Each unexpected read of a secret, once, with its program. The first ones, since a flood comes later.
        self.secrets_opened: dict[str, str] = {}
        self._has_used_docker = False
        # Sees each event but those of files, before it is written. It must write and drain nothing.
        self.watcher: Callable[[Event], None] | None = None

    def drain_batch(self) -> int:
        """How many bytes it took from the ring."""
        ring = self.probes.ring
        if not (batch := ring.peek()):
            return 0
        events, size = self.translator.translate(batch)
        ring.release(size)
        self._touched.pack()
        if events:
            self._write(events)
        if size:
            first_time = layout.EVENT.unpack_from(batch, FRAME_BYTES)[0]
            self._worst_lag_ns = max(self._worst_lag_ns, clock_gettime_ns(CLOCK_BOOTTIME) - first_time)
        return size

    def _write(self, events: list[Event | str]) -> None:
        lines: list[str] = []
        are_file_events = True
        if self._notices:
            self._notices.see_file_lines(each for each in events if isinstance(each, str))
        for kind, run in groupby(events, type):
            if kind is not str:
                are_file_events = False
                lines += open_lines([event for event in cast("Iterable[Event]", run) if self._is_news(event)])
            elif len(of_files := list(cast("Iterable[str]", run))) < EVENTS_PER_SEAL:
                lines += of_files
            else:
                # By themselves, so that the receipt which `run` prints can skip them.
                self.log.add_lines(lines, are_file_events=are_file_events)
                self.log.add_lines(of_files, are_file_events=True)
                lines, are_file_events = [], True
        self.log.add_lines(lines, are_file_events=are_file_events)

    def _is_news(self, event: Event) -> bool:
        self._count(event)
        return not self._repeats.holds(event)

    def _count(self, event: Event) -> None:
        count_event(self.counts, event, self._engine_sockets)
        if self._notices:
            self._notices.see(event)
        if self.watcher:
            self.watcher(event)
        self._has_used_docker |= event["kind"] == "docker" or (
            event["kind"] == "connect" and event["target"] in self._engine_sockets
        )
        if event["kind"] == "deny":
            self._recent_denials.append(event)
            self.denials_seen += 1
        elif (
            event["kind"] == "secret_read"
            and not event["expected"]
            and len(self.secrets_opened) < _SECRETS_TOLD
        ):
            self.secrets_opened.setdefault(event["path"], self.translator.reads.program_of(event["by"]))

    def denials_since(self, seen: int) -> list[Deny]:
        """The latest of those that came after `denials_seen` had that value."""
        return list(self._recent_denials)[max(0, len(self._recent_denials) - (self.denials_seen - seen)) :]

    def take_notices(self) -> list[Notice]:
        return self._notices.take() if self._notices else []

    def take_lag_ms(self) -> int:
        """The longest that an event took from its probe to the log, since the last call."""
        lag_ns, self._worst_lag_ns = self._worst_lag_ns, 0
        return lag_ns // 10**6

    def drain(self) -> None:
        """Takes what is there now, so it ends even if the session goes on at full speed."""
        waiting = self.probes.ring.backlog()
        while waiting > 0 and (size := self.drain_batch()):
            waiting -= size

    def write_repeats(self) -> None:
        if repeats := self._repeats.take():
            self.log.add(repeats)

    def catch_up(self) -> None:
        """After this, the log has all that has happened."""
        self.drain()
        self.write_repeats()

    def note(self, event: Event) -> bool:
        """False if it could not be written."""
        return self.log.add([event])

    def note_denial(self, actor: int, denial: Denial) -> None:
        """For a refusal that no probe made."""
        self.drain()
        self.note_counted(denial.event(now(), actor))

    def note_counted(self, event: Event) -> bool:
        return not self._is_news(event) or self.log.add([event])

    def note_gaps(self, gaps: Iterable[Gap]) -> None:
        for gap in gaps:
            self.note_counted({"kind": "gap", "time": now(), "code": gap.code, "text": gap.text})

    def count_losses(self) -> int:
        lost = self.probes.lost_events() + self.translator.unnamed + self.log.losses
        self.counts["events_lost"] = lost
        # Near the cap, these lines come ever more rarely.
        is_news = lost > self._losses_logged * (2 if self.log.is_capped else 1)
        if is_news and self.log.add_all_or_none([{"kind": "lost", "time": now(), "total": lost}]):
            self._losses_logged = lost
        return lost

    def close(self, *, ended_by: str | None, exit_code: int | None, is_empty: bool, usage: Usage) -> str:
        """Writes the net changes and the last event. Returns its time."""
        self.catch_up()
        self._write_changes()
        if not is_empty:
            self.log.add_gap(Gap("stuck-process", "a killed process has not ended; it stays confined"))
        self.log.tell_what_was_left_out()
        time, lost = now(), self.count_losses()
        self.note_counted(
            {
                "kind": "end",
                "time": time,
                "ended_by": ended_by,
                "exit_code": exit_code,
                "lost_events": lost,
                "usage": usage,
            }
        )
        return time

    def _changes_by_the_disk(self) -> NetChanges:
        touched, is_whole = self._touched, True
        if touched.by_inode:
            found, is_whole = find_other_names(self.translator.rules.policy.roots, touched, self._started_ns)
            for path, inode in found.items():
                touched.add_other_name(path, inode, self.translator.rule_for(path))
        touched.settle_replaced(self._baseline.existed)
        every, remade = every_change(touched, HostDisk())
        changes = NetChanges(filterfalse(self._baseline.is_unchanged, every), remade)
        if not is_whole:
            text = f"a changed file has other hard links, and only {MAX_NAMES:,} names were searched for them"
            self.log.add_gap(Gap("other-names", text))
        return changes

    def _changes(self) -> tuple[NetChanges, list[Transition]]:
        if self._snapshot:
            # What the engine writes passes no probe.
            has_holes = self.count_losses() > 0 or self._has_used_docker
            try:
                return self._snapshot.compare(self._touched, self.translator.rule_for, has_holes=has_holes)
            except (OSError, ValueError, AttributeError, StopIteration) as error:
                self._note_snapshot_failure(explain(error).cause)
        return self._changes_by_the_disk(), []

    def _note_snapshot_failure(self, cause: str) -> None:
        self.log.add_gap(Gap("snapshot-failed", f"the changes' content was not kept: {cause}"))

    def _write_in_batches(self, events: Iterator[Event]) -> bool:
        is_whole = True
        while batch := list(islice(events, _CHANGES_PER_WRITE)):
            is_whole &= self.log.add(batch)
        return is_whole

    def _write_changes(self) -> None:
        changes, contents = self._changes()
        ordered: Iterable[NetChange] = changes
        if self.log.room() < _AMPLE_FOR_A_CHANGE * changes.most:
            ordered = chain(filter(_runs_later, changes), filterfalse(_runs_later, changes))
        time, kinds = now(), Counter[str]()

        def event_of(change: NetChange) -> Event:
            kinds[change["change"]] += 1
            return {"kind": "change", "time": time, **change}

        is_whole = self._write_in_batches(map(event_of, ordered))
        self.counts.update({series_key("file_changes", kind): count for kind, count in kinds.items()})
        is_whole &= self._write_in_batches(each.to_event(time) for each in contents)
        # With half of a rename, `undo` would remove the file and put nothing back.
        if contents and not is_whole:
            self._note_snapshot_failure("the log had no room for all of them")
        if unsure := len(self._touched.maybe_replaced):
            acts = counted(unsure, "rename or core dump", "renames or core dumps")
            text = f"{acts} may have replaced a file that is listed as created, or not at all"
            self.log.add_gap(Gap("replaced-unknown", text))
