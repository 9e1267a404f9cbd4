"""The one definition of the events: what is made from it, and that every reader holds a log to it."""

import io
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from fumehood.base.errors import FumehoodError
from fumehood.observer.log.reader import LogReader
from fumehood.observer.log.shapes import SHAPES
from fumehood.observer.log.validation import as_event
from fumehood.observer.receipt.fold import fold_receipt
from fumehood.observer.replay.events import Replay
from tests.formats import CHECKOUT, assert_fits, schema
from tests.unit.records import EVENTS, LOG, call_on, show, written

pytestmark = pytest.mark.native

HEADER, TIME = EVENTS[0], EVENTS[1]["time"]
FILE = {"by": 1, "path": "/srv/app/a", "rule": "root /srv/app"}
STATE = {"type": "file", "mode": 0o644, "size": 1, "sha256": "0" * 64, "secret": True}
# One of each kind that the fixture lacks.
MORE = {
    "open": FILE,
    "write": FILE | {"inode": 7},
    "map": FILE | {"was": str(2**64 - 1)},
    "link": FILE | {"old_path": "/srv/app/d"},
    "read": {"by": 1, "path": "/srv/app/a"},
    "secret_read": {"by": 1, "path": "/srv/app/.env", "named_as": ":roots/**/.env", "expected": False},
    "connect_result": {"by": 1, "target": "127.0.0.1:9", "outcome": "failed", "count": 1},
    "discarded": {"path": "/tmp/a", "type": "file", "files": 1, "bytes": 9},
    "usage": {"cpu_ms": 1200, "peak_memory_bytes": None},
    "limit": {"by": 1, "limit": "max-processes", "count": 3, "killed": True},
    "overlap": {"path": "/srv/app/a", "session": "0123456789ab"},
    "layer": {"by": 1, "act": "rename", "path": "/b", "old_path": "/a", "container": "c" * 64},
    "env": {"dropped": ["KEY"]},
    "gap": {"code": "c", "text": "t"},
    "lost": {"total": 0},
    "command_end": {"ended_by": "exit", "exit_code": 0},
    "ask": {"by": 1, "id": "a", "asks": "question", "what": "?", "rule": None},
    "decision": {"id": "a", "decision": "answered", "decided_by": "root", "answer": "yes"},
    "grant": {"action": "write", "path": "/x", "rule": "allow-write /x", "granted_by": "root"},
    "mark": {"by": 0, "phase": "start", "id": "m", "tool": "Bash", "summary": "ls", "touched": []},
    "call": {"by": 1, "call": "check", "about": "write /x"},
    "fetch": {"by": 1, "host": "a.test", "port": 443, "outcome": "opened", "sent": 0, "received": 0},
    "lookup": {"by": 1, "name": "a.test", "server": "127.0.0.53", "addresses": ["192.0.2.1"]},
    "publish": {"by": 0, "port": 3000, "published": "127.0.0.1:41234"},
    "docker": {"by": 1, "what": "docker ps", "request": "GET /containers/json", "outcome": "passed"},
    "container": {"by": 1, "id": "c", "name": "n", "image": "i", "state": "created"},
    "content": {"path": "/srv/app/a", "before": None, "after": STATE},
}
SAMPLES = {
    **{event["kind"]: event for event in EVENTS[1:]},
    **{kind: {"kind": kind, "time": TIME, **fields} for kind, fields in MORE.items()},
}
ABSENT = object()


def changed(event, **fields):
    return {name: value for name, value in (event | fields).items() if value is not ABSENT}


def reader(*events):
    return LogReader(io.BytesIO("".join(json.dumps(each) + "\n" for each in events).encode()), "log")


def is_damaged(event):
    """By the fold and by replay, which must agree."""
    folded, replayed = (reader(HEADER, SAMPLES["ask"], event) for _ in range(2))
    fold_receipt(folded, transitions=[])
    list(Replay(replayed).events())
    assert folded.damaged_lines == replayed.damaged_lines
    return bool(folded.damaged_lines)


def test_what_is_made_from_the_definitions_is_current():
    script = CHECKOUT / "scripts" / "generate_formats.py"
    done = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("name", ["events", "receipt"])
def test_the_schemas_are_valid(name):
    Draft202012Validator.check_schema(schema(name).schema)


def test_the_frozen_log_and_its_receipt_fit_the_schemas():
    assert_fits(map(json.loads, LOG.splitlines()), show(LOG))


def test_a_log_of_every_kind_fits_the_schemas_and_is_read_whole():
    assert SAMPLES.keys() == SHAPES.keys() - {"seal"}
    log = written([*EVENTS[:-1], *(SAMPLES[kind] for kind in MORE), EVENTS[-1]])
    receipt = show(log)
    assert_fits(map(json.loads, log.splitlines()), receipt)
    assert receipt["complete"]
    assert all(receipt[key] for key in ("asks", "grants", "fetches", "docker", "containers", "tool_calls"))
    assert "INCOMPLETE" not in call_on(log, "replay")[1]


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("exit", {"exit_code": True}),
        ("exit", {"time": ABSENT}),
        ("exec", {"parent": ABSENT}),
        ("exec", {"argv_cut": "yes"}),
        ("leftover", {"ports": [True]}),
        ("create", {"type": ABSENT}),
        ("attr", {"was": "soon"}),
        ("attr", {"what": 1}),
        ("write", {"inode": []}),
        ("change", {"type": ABSENT}),
        ("ask", {"asks": ABSENT}),
        ("decision", {"answer": 1}),
        ("grant", {"rule": ABSENT}),
        ("mark", {"id": ABSENT}),
        ("mark", {"touched": [{"path": "/a"}]}),
        ("call", {"call": ABSENT}),
        ("docker", {"request": ABSENT}),
        ("container", {"image": 1}),
        ("content", {"before": ABSENT}),
        ("content", {"after": STATE | {"sha256": "../x"}}),
        ("content", {"after": STATE | {"type": "door"}}),
        *(("content", {"path": path}) for path in ("/a/../b", "/a/.", "/a//b", "/a/", "a", "/a\0")),
        ("end", {"ended_by": ABSENT}),
    ],
    ids=lambda each: each if isinstance(each, str) else next(iter(each)),
)
def test_every_reader_calls_the_same_line_damaged(kind, fields):
    assert not is_damaged(SAMPLES[kind])
    assert is_damaged(changed(SAMPLES[kind], **fields))


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("change", {"change": "renamed", "modified": ABSENT, "replaced": ABSENT}),
        ("change", {"change": "of a later sort"}),
        ("attr", {"what": ABSENT, "was": ABSENT}),
        ("container", {"name": ABSENT, "image": None}),
        *(("content", {"path": path}) for path in ("/a/...", "/a/..\n", "/.a/b.")),
    ],
)
def test_every_reader_lets_the_same_line_by(kind, fields):
    assert not is_damaged(changed(SAMPLES[kind], **fields))


def test_a_second_header_is_damage():
    assert is_damaged(HEADER)


@pytest.mark.parametrize(
    "fields",
    [
        {"profile": ABSENT},
        {"name": ABSENT},
        {"cwd": 1},
        {"gaps": [{}]},
        {"labels": {"a": 1}},
        {"format": True},
    ],
    ids=lambda fields: next(iter(fields)),
)
@pytest.mark.parametrize("command", ["show", "replay"])
def test_a_damaged_header_is_named_with_a_fix(command, fields):
    with pytest.raises(FumehoodError) as caught:
        call_on(written([changed(HEADER, **fields)]), command)
    assert f"damaged header: '{next(iter(fields))}' is missing or of the wrong type" in caught.value.cause
    assert "fresh copy" in caught.value.fix


def test_fields_of_a_later_version_are_read_past_and_stay_off_the_receipt():
    def later(value):
        if isinstance(value, dict):
            return {name: later(item) for name, item in value.items()} | {"later": [1]}
        return [*map(later, value)] if isinstance(value, list) else value

    snapshot = {"files": 1, "bytes": 1, "left_out": [{"path": "/a", "reason": "r"}], "left_out_count": 1}
    events = [HEADER | {"snapshot": snapshot}, *EVENTS[1:-1], *(SAMPLES[kind] for kind in MORE), EVENTS[-1]]
    newer = [*map(later, events)]
    newer[0] |= {"labels": HEADER["labels"], "policy": HEADER["policy"]}
    assert fold_receipt(reader(*newer)) == fold_receipt(reader(*events))


ODD = st.recursive(
    st.sampled_from([ABSENT, None, True, 0, -1, 1.5, "", "7", "/a", "/..", "file"]),
    lambda inner: (
        st.lists(inner.filter(lambda each: each is not ABSENT), max_size=2)
        | st.builds(changed, st.sampled_from([STATE, FILE]), path=inner, size=inner)
    ),
    max_leaves=2,
)


@settings(max_examples=600)
@given(st.sampled_from(sorted(SAMPLES)), st.data())
def test_the_readers_and_the_schema_agree(kind, data):
    name = data.draw(st.sampled_from(sorted(SAMPLES[kind].keys() - {"kind", "seq"})))
    event = changed(SAMPLES[kind], **{name: data.draw(ODD)})
    assert schema("events").is_valid(event) == (as_event(event) is not None)
