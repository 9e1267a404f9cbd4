"""The parsers behind `watch` and the overlaps: hints, a log's tail, and the files that it changed."""

import json
import random
import shlex

import pytest

from fumehood.cli.watch.grants import Grant, grant_for
from fumehood.cli.watch.words import short
from fumehood.observer.log.tail import LogTail
from fumehood.observer.receipt.changed_files import ChangedFiles
from tests.unit.records import EVENTS

pytestmark = pytest.mark.native
PIECES = ("a", " ", "'", '"', ",", ";", "\n", "é", "$", " allow it with --allow-write / ", "--only-host b")


def denial(target, hint, kind="write"):
    return {"denied": kind, "target": target, "hint": hint}


@pytest.mark.parametrize("seed", range(3))
def test_no_name_makes_a_hint_grant_something_else(seed):
    chance = random.Random(seed)
    for _ in range(500):
        folder = "/srv/" + "".join(chance.choices(PIECES, k=chance.randint(1, 5))) + "z"
        ending = chance.choice(["", " (take care: it's on PATH)", "; and more", ", which is a way out"])
        first = chance.choice(["", "create it first, then "])
        hint = f"{first}allow it with --allow-write {shlex.quote(folder)}"
        assert grant_for(denial(f"{folder}/x", hint + ending)) == Grant("allow_write", folder)
        assert not grant_for(denial(f"{folder}/x", f"only a grant of all of {shlex.quote(folder)} would"))
        assert not grant_for(denial(f"{folder}/x", f"no allow lifts it: it comes from {folder}"))


def test_a_host_is_granted_as_it_was_refused():
    hint = "refused by the session's end; allow it with --only-host a.test:443"
    assert grant_for(denial("a.test:443", hint, "connect")) == Grant("only_hosts", "a.test:443")
    assert not grant_for(denial("127.0.0.1:80", "allow it with --host-port 80", "connect"))
    assert not grant_for(denial("/tmp/x", "allow it with --private-tmp, whose files last"))


@pytest.mark.parametrize("seed", range(3))
def test_a_tail_gives_each_event_once_however_the_writes_are_cut(seed, tmp_path):
    chance, log = random.Random(seed), tmp_path / "log"
    events = [each for each in EVENTS[1:] if each["kind"] != "seal"]
    log.write_text(json.dumps(EVENTS[0]) + "\n")
    rest = b"not json\n\xff\n".join(json.dumps(each).encode() + b"\n" for each in events)
    tail, seen = LogTail(str(log)), []
    with log.open("ab", buffering=0) as file:
        while rest:
            rest = rest[file.write(rest[: chance.randint(1, 400)]) :]
            seen += tail.step()
    assert [each["kind"] for each in seen] == [each["kind"] for each in events] and not tail.steps_behind()


def test_a_file_that_came_and_went_is_no_change():
    files = ChangedFiles()
    for event in (
        {"kind": "create", "path": "/new", "type": "file"},
        {"kind": "create", "path": "/draft", "type": "file"},
        {"kind": "write", "path": "/draft"},
        {"kind": "rename", "old_path": "/draft", "path": "/saved", "replaced": True},
        {"kind": "create", "path": "/lock", "type": "file"},
        {"kind": "delete", "path": "/lock", "type": "file"},
        {"kind": "delete", "path": "/old", "type": "file"},
        {"kind": "attr", "path": "/touched", "what": "times"},
    ):
        files.add(event)
    assert files.paths == {"/new": True, "/saved": False, "/old": False}


def test_a_figure_fits_its_column():
    assert [short(each) for each in (0, 999, 1000, 12_345, 3 * 10**9)] == ["0", "999", "1.0K", "12K", "3.0G"]
    assert short(200 << 20, 1024) == "200M"
