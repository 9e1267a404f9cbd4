"""The effect log: written, read back in any state, and folded."""

import gzip
import hashlib
import io
import json
import os
import tempfile
from operator import itemgetter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.base.errors import FumehoodError
from fumehood.base.spool import SortedSpool
from fumehood.base.text import portable
from fumehood.observer.log.reader import LogReader
from fumehood.observer.log.writer import LogWriter
from fumehood.observer.receipt.fold import fold_receipt
from fumehood.observer.receipt.net_changes import net_changes
from fumehood.observer.receipt.text import render
from fumehood.observer.receipt.touched import Touched
from tests.formats import assert_kept
from tests.unit.records import written

FIXTURES = Path(__file__).with_name("fixtures")
LOG = (FIXTURES / "format-1.jsonl").read_bytes()
RECEIPT = json.loads((FIXTURES / "format-1.receipt.json").read_text())


def fold(data, **options):
    return portable(fold_receipt(LogReader(io.BytesIO(data), "log"), **options))


def test_a_format_1_log_opens_whole():
    assert_kept(RECEIPT, fold(LOG))
    assert all(RECEIPT[key] for key in ("ran", "changed", "denied", "connected", "listening", "leftovers"))


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(LOG),
        LOG.replace(b"\n", b"\r\n"),
        LOG.replace(b"\n", b"\n\n"),
        LOG.rstrip(),
        LOG.decode().encode("utf-8-sig"),
        LOG.decode().replace("\n", "\r\n").encode("utf-16"),
    ],
    ids=["gzip", "crlf", "blank-lines", "no-last-newline", "bom", "utf-16"],
)
def test_a_log_as_people_pass_it_on_gives_the_same_receipt(data):
    assert fold(data) == fold(LOG)


def test_a_log_that_was_formatted_anew_opens_whole_but_without_its_seal():
    lines = (json.dumps(json.loads(line), sort_keys=True) for line in LOG.splitlines())
    receipt = fold("\n".join(lines).encode())
    assert receipt["gaps"].pop()["code"] == "unverifiable"
    assert receipt == fold(LOG) | {"seal": None}


@given(st.integers(LOG.index(b"\n") + 1, LOG.index(b'{"kind":"end"') + 20))
def test_a_cut_log_opens_and_admits_it(cut):
    receipt = fold(LOG[:cut])
    outcome = [receipt[key] for key in ("state", "complete", "settled", "lost_events", "exit_code")]
    assert outcome == ["abandoned", False, False, None, None]
    assert fold(LOG[:cut], is_supervised=True)["state"] == "running"


def test_an_unsettled_log_already_lists_the_changes():
    unsettled = fold(LOG[: LOG.index(b'{"kind":"change"')])
    assert [(each["path"], each["change"]) for each in unsettled["changed"]] == [
        (each["path"], each["change"]) for each in RECEIPT["changed"]
    ]


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@given(st.data(), st.booleans())
def test_no_damage_gives_a_traceback(data, has_ended):
    events = [json.loads(line) for line in LOG.splitlines()]
    events = [event for event in events if has_ended or event["kind"] != "end"]
    for _ in range(8):
        event = data.draw(st.sampled_from(events))
        event[data.draw(st.sampled_from(sorted(event)))] = data.draw(junk)
    try:
        receipt = fold("\n".join(map(json.dumps, events)).encode())
    except FumehoodError as error:
        assert "header" in error.cause or "format" in error.cause
    else:
        assert all(line.isprintable() for line in render(receipt, brief=False).split("\n"))


def test_a_damaged_line_is_a_gap_and_an_unknown_kind_is_not(tmp_path):
    header, rest = LOG.split(b"\n", 1)
    damaged = fold(header + b"\nnot json\n" + rest)
    assert not damaged["complete"] and "line 2" in damaged["gaps"][-2]["text"]
    events = [{"kind": "from-the-future"}, *map(json.loads, rest.splitlines())]
    with (path := tmp_path / "log").open("wb") as file:
        file.write(written([json.loads(header), *(each for each in events if each["kind"] != "seal")]))
    newer = fold(path.read_bytes())
    assert newer == fold(LOG) | {"unknown_events": {"from-the-future": 1}, "seal": newer["seal"]}


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"", "not an effect log"),
        (b"\xff\xfe\x00", "not an effect log"),
        (b'{"kind":"header","format":3}', "format 3"),
    ],
)
def test_what_is_no_log_gets_a_clear_error(data, complaint):
    with pytest.raises(FumehoodError, match=complaint):
        fold(data)


@given(
    st.lists(st.lists(st.binary(max_size=4) | st.just(b'},{"kind":'), min_size=1), max_size=4),
    st.integers(0, 600),
)
def test_what_is_written_is_read_back_and_chained(batches, padding):
    batches = [[{"kind": "x", "path": os.fsdecode(name)} for name in batch] for batch in batches]
    batches.append([{"kind": "x"} for _ in range(padding)])
    with tempfile.TemporaryFile() as file:
        writer = LogWriter(file.fileno())
        for batch in ([json.loads(LOG.partition(b"\n")[0])], *batches):
            writer.append(batch)
        file.seek(0)
        data = file.read()
    events = [event for _, event in LogReader(io.BytesIO(data), "log").events(skip=("seal",))]
    assert [event.pop("seq") for event in events] == list(range(1, len(events) + 1))
    assert events == [event for batch in batches for event in batch]
    seal, covered = "", b""
    for line in data.splitlines(keepends=True):
        if (event := json.loads(line))["kind"] == "seal":
            seal, covered = hashlib.sha256(seal.encode() + covered).hexdigest(), b""
            assert event["hash"] == seal
        else:
            covered += line
    assert not covered


files = st.sampled_from(["/a", "/b", "/c", "/d/e"])


@given(st.sets(files), st.lists(st.tuples(st.sampled_from(["write", "delete", "rename"]), files, files)))
def test_net_changes_lead_from_the_first_state_to_the_last(start, operations):
    first = {path: path for path in start}
    state, touched = dict(first), Touched()
    for step, (kind, path, other) in enumerate(operations):
        event = {"kind": kind, "path": path, "by": 1, "rule": "root /", "type": "file"}
        if kind == "write":
            event["kind"] = "write" if path in state else "create"
            state[path] = step
        elif path not in state:
            continue
        elif kind == "delete":
            del state[path]
        else:
            event |= {"old_path": path, "path": other, "replaced": other in state}
            state[other] = state.pop(path)
        touched.add(event)
    listed = set()
    for change in net_changes(touched):
        path, kind = change["path"], change["change"]
        listed |= {path, change.get("old_path", path)}
        if kind == "renamed":
            assert change["old_path"] not in state and change["replaced"] == (path in first)
            assert change["modified"] == (state[path] != first[change["old_path"]])
        else:
            assert (path in first, path in state) == (kind != "created", kind != "deleted")
    assert listed == {path for path, _ in first.items() ^ state.items()}


_PATHS = st.sampled_from(["/a", "/b", "/d", "/d/a", "/d/b", "/e", "/e/a"])
_FILE_EVENTS = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["create", "write", "attr", "map", "delete", "rename", "link"]),
        "path": _PATHS,
        "old_path": _PATHS,
        "by": st.integers(1, 3),
        "rule": st.sampled_from(["root /", "allow-write /"]),
        "type": st.sampled_from(["file", "folder"]),
        "what": st.sampled_from(["mode", "times"]),
    },
    optional={"replaced": st.booleans(), "inode": st.integers(1, 2), "was": st.sampled_from("12")},
)


@given(st.lists(st.tuples(_FILE_EVENTS, st.booleans())))
def test_packing_changes_nothing(steps):
    plain, packed = Touched(), Touched()
    for event, packs in steps:
        for touched in (plain, packed):
            touched.add(event)
        if packs:
            packed.pack(0)
        for ask in (Touched.is_new, Touched.is_unchanged):
            assert ask(plain, event["old_path"]) == ask(packed, event["old_path"])
    assert net_changes(packed) == net_changes(plain)


def test_files_that_were_treated_alike_share_one_entry():
    touched = Touched()
    for number in range(100):
        touched.create(f"/new/{number}", 1, "root /", "file")
        touched.aim(f"/old/{number}", 1, "root /", "mode", 0o644)
        touched.delete(f"/gone/{number}", 1, "root /", "file")
    touched.pack(0)
    kept = [each for folder in touched.top.children.values() for each in folder.children.values()]
    assert len({id(each) for each in (*kept, *dict(touched.departed.items()).values())}) == 3
    assert len(net_changes(touched)) == 300


@given(st.lists(st.text(st.characters(), max_size=3), max_size=40), st.integers(1, 9))
def test_a_spool_sorts_as_a_list_does(names, in_a_run):
    items = [{"path": name, "place": [place]} for place, name in enumerate(names)]
    spool = SortedSpool(items, key := itemgetter("path"), in_a_run)
    assert (len(spool), list(spool), list(spool)) == (len(items), *[sorted(items, key=key)] * 2)


def test_a_log_that_lacks_a_line_is_not_complete():
    lines = LOG.splitlines(keepends=True)
    receipt = fold(b"".join(lines[:3] + lines[4:]))
    assert not receipt["complete"]
    assert [gap["code"] for gap in receipt["gaps"][-2:]] == ["damaged", "altered"]
