"""From the ring's bytes to the log's lines: the shortcuts, the repeats and the cap."""

import io
import json
import os
import struct
import tempfile
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.linux.mount_table import Mount, MountTable
from fumehood.observer.live.path_resolver import PathResolver
from fumehood.observer.live.repeats import Repeats
from fumehood.observer.live.translate import Translator
from fumehood.observer.log.abridged import abridged
from fumehood.observer.log.capped import CappedLog
from fumehood.observer.log.reader import LogReader
from fumehood.observer.log.writer import open_lines
from fumehood.observer.receipt.fold import fold_receipt
from fumehood.observer.receipt.net_changes import net_changes
from fumehood.policy.model import Policy
from fumehood.policy.rules import Rules
from fumehood.policy.secrets import Secrets
from fumehood.probes import layout
from tests.formats import assert_fits
from tests.unit.records import EVENTS, verify

DEVICE = 0x2F
MOUNTS = MountTable([Mount(1, 0, DEVICE, "/", "/", ("rw",), "ext4")])
PAIRS = (layout.KIND_RENAME, layout.KIND_LINK)
names = st.sampled_from([b"a", b"b", b'"q\\', "é".encode(), b"\xff", b"\n", b'},{"kind":'])
subjects = st.lists(names, min_size=1, max_size=2).map(
    lambda path: DEVICE.to_bytes(4, "little") + b"/".join([b"/app", *path])
)
flag_sets = st.sets(
    st.sampled_from([layout.FLAG_ENTRY, layout.FLAG_WAS_KNOWN, layout.FLAG_PENDING, layout.FLAG_SHARED]),
    max_size=2,
).map(sum)


def framed(kind, first=b"", second=b"", *, time=0, was=0, actor=1, thread=7, number=0, verdict=0, **more):
    fields = (time, was, actor, 7, thread, number, verdict, kind, more.get("detail", 0), more.get("flags", 0))
    record = layout.EVENT.pack(*fields, len(first), len(second)) + first + second
    return struct.pack("<II", len(record), 0) + record + bytes(-len(record) % 8)


def translator(**policy):
    rules = Rules(Policy(roots=("/app",), record_reads="roots", **policy))
    number = rules.all.index(rules.decide("write", "/app")) + 1
    verdict = number | layout.VERDICT_ALLOW | layout.VERDICT_RECORD
    return Translator(
        rules, PathResolver(rules, MOUNTS, MOUNTS, {}), {}, Secrets({"/app/**/b": "watch-read"})
    ), verdict


@st.composite
def file_records(draw):
    kind, flags = draw(st.integers(layout.KIND_CREATE, layout.KIND_LINK)), draw(flag_sets)
    by_kind = {layout.KIND_ATTR: [0, 1, 2, 3], layout.KIND_OPEN: [0]}
    details = by_kind.get(kind, [0, 0o40000, 0o120000, 0o10000])
    record = framed(
        kind,
        draw(subjects),
        draw(subjects) if kind in PAIRS else b"",
        time=draw(st.integers(0, 3 * 10**9)),
        was=draw(st.sampled_from([0, 1, 2**64 - 1])),
        actor=draw(st.integers(0, 2)),
        verdict=translator()[1],
        detail=draw(st.sampled_from(details)),
        flags=flags,
    )
    if flags & layout.FLAG_PENDING:
        record += framed(
            layout.KIND_OUTCOME,
            thread=draw(st.sampled_from([7, 7, 8])),
            number=draw(st.sampled_from([0, 0, -2])),
            flags=draw(st.sampled_from([0, 0, layout.FLAG_EXCHANGE * (kind == layout.KIND_RENAME)])),
        )
    return record


read_records = st.builds(
    lambda subject, interest: framed(layout.KIND_READ, subject, detail=interest),
    subjects,
    st.sampled_from([layout.INTEREST_PLAIN, layout.INTEREST_SECRET]),
)


def drained(batch, cut, *, has_shortcuts):
    subject, _ = translator()
    if not has_shortcuts:
        subject.fast_path.take = lambda batch, offset, *_: offset
    with patch("time.time_ns", lambda: 1_700_000_000 * 10**9), patch("time.clock_gettime_ns", lambda _: 0):
        lines, taken = subject.translate(batch[:cut])
        more, rest = subject.translate(batch[taken:])
    assert taken + rest == len(batch)
    return lines + more, net_changes(subject.touched), [*subject.touched.maybe_replaced]


@given(st.lists(file_records() | read_records, max_size=12).map(b"".join), st.integers(0, 600))
def test_the_shortcuts_change_no_line_wherever_a_batch_is_cut(batch, cut):
    assert drained(batch, cut, has_shortcuts=True) == drained(batch, len(batch), has_shortcuts=False)


@given(st.lists(file_records() | read_records, max_size=4).map(b"".join))
def test_the_fast_paths_lines_fit_the_schema(batch):
    lines = drained(batch, len(batch), has_shortcuts=True)[0]
    assert_fits(json.loads(line + "}") for line in lines if isinstance(line, str))


def test_an_unfinished_record_holds_back_itself_and_all_after_it():
    subject, verdict = translator()
    record = framed(layout.KIND_CREATE, DEVICE.to_bytes(4, "little") + b"/app/a", verdict=verdict)
    lines, taken = subject.translate(record + record[:3] + b"\x80" + record[4:] + record)
    assert ([json.loads(line + "}")["path"] for line in lines], taken) == (["/app/a"], len(record))


def test_repeats_are_held_and_add_up():
    repeats, denial = Repeats(), {"kind": "deny", "time": "1", "by": 1, "target": "a", "count": 2}
    events = [denial, denial | {"time": "2"}, denial | {"by": 2}, denial | {"count": 5}, {"kind": "exit"}]
    assert [repeats.holds(event) for event in events] == [False, True, False, True, False]
    assert repeats.take() == [denial | {"time": "2", "count": 7}]
    assert (repeats.holds(denial), repeats.take()) == (False, [])


def logged(file, cap, file_events):
    """The fixture's session, with more file events after its first exec."""
    events = [{name: event[name] for name in event if name != "seq"} for event in EVENTS]
    log = CappedLog(file.fileno(), cap)
    log.begin(events[0])
    log.add(events[1:2])
    more = {"kind": "open", "time": events[1]["time"], "by": 1, "path": "/app/" + "x" * 90, "rule": "root"}
    for _ in range(file_events // 500):
        log.add_lines(open_lines([more] * 500), are_file_events=True)
    log.add(events[2:-1])
    log.tell_what_was_left_out()
    log.add([events[-1] | {"lost_events": log.losses}])
    data = os.pread(file.fileno(), 2 * cap, 0)
    return log, data, fold_receipt(LogReader(io.BytesIO(data), "log"))


def test_near_its_cap_a_log_leaves_out_file_events_first_and_says_so():
    with tempfile.TemporaryFile() as small, tempfile.TemporaryFile() as large:
        (log, data, capped), (_, _, whole) = logged(small, 1 << 20, 10_000), logged(large, 1 << 24, 10_000)
    assert len(data) <= 1 << 20 and verify(data)["intact"]
    assert (whole["complete"], capped["complete"], capped["lost_events"]) == (True, False, log.losses)
    opens = 10_000 + sum(event["kind"] == "open" for event in EVENTS) - data.count(b'{"kind":"open"')
    assert f"events left out: {opens:,} open" in capped["gaps"][-1]["text"]
    assert all(capped[key] == whole[key] for key in ("ran", "changed", "denied", "leftovers"))


@pytest.mark.parametrize("batch", [1, 7, 4000])
def test_once_denials_are_left_out_no_shorter_line_of_their_share_gets_in(batch):
    with tempfile.TemporaryFile() as file:
        log = CappedLog(file.fileno(), 1 << 20)
        assert not log.add_all_or_none([{"kind": "grant", "path": "x" * (1 << 20)}])
        assert log.add([{"kind": "ask"}]) and log.add_all_or_none([{"kind": "grant"}])
        while log.add([{"kind": "deny", "path": "x" * 4000}] * batch):
            pass
        assert not log.add([{"kind": "ask"}]) and not log.add_all_or_none([{"kind": "grant"}])
        assert log.add([{"kind": "change"}])


@pytest.mark.parametrize("size", [100, 10_000, 200_000])
def test_leftovers_crowd_out_no_change_and_one_long_entry_costs_only_itself(size):
    with tempfile.TemporaryFile() as file:
        log = CappedLog(file.fileno(), 1 << 20)
        while log.add([{"kind": "deny", "path": "x" * 4000}]):
            pass
        assert not log.add([{"kind": "leftover", "argv": ["x" * 200_000]}])
        assert log.add([{"kind": "leftover", "argv": ["x"]}])
        while log.add([{"kind": "leftover", "argv": ["x" * size]}]):
            pass
        assert not log.add([{"kind": "change", "path": "x" * 200_000}])
        assert log.add([{"kind": "change", "path": "x" * 100}] * 500)


def test_skipping_the_stretches_of_file_events_gives_the_same_receipt():
    with tempfile.TemporaryFile() as file:
        log, data, whole = logged(file, 1 << 24, 2_000)
        ((start, end),) = log.file_stretches
        assert data[start:end].count(b'{"kind":"open"') == 2_000
        assert fold_receipt(abridged(file.fileno(), log.file_stretches, "log")) == whole
