"""`fumehood events`: each event at least once, and whatever it missed by name."""

import json
import re
import signal
import socket
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

from fumehood.base.errors import FumehoodError
from fumehood.fleet.stream.cursor import Position
from fumehood.fleet.stream.lines import Native
from fumehood.fleet.stream.source import Source
from fumehood.observer.log.shapes import SHAPES
from fumehood.state import deletions
from fumehood.state.folder import StateFolder
from tests.fleet.collector import collector
from tests.fleet.states import changed, event, json_lines, ran
from tests.lab import wait_for
from tests.machine import FUMEHOOD
from tests.unit.records import EVENTS, LOG
from tests.unit.test_events import SAMPLES

pytestmark = pytest.mark.native
HOOK = "/srv/app/.git/hooks/pre-push"
DENIED = (
    ("write", "/etc/caf\udce9"),
    ("read", "/a"),
    ("exec", "git push"),
    ("connect", "[2001:db8::1]:443"),
    ("connect", "/run/docker.sock"),
    ("connect", "a.test"),
    ("docker", "docker run --privileged"),
    ("tamper", "pid 7"),
)


def key(line):
    return line["host"], line["session"], line["seq"]


def logged(lab):
    logs = (json_lines(path.read_text()) for path in lab.state.glob("sessions/*/effects.jsonl"))
    return {(log[0]["host"], log[0]["session"], each["seq"]) for log in logs for each in log if "seq" in each}


def metric(lab, name):
    return float(
        re.search(rf"^fumehood_{name}{{.*}} (\S+)$", lab.fumehood("metrics").stdout, re.MULTILINE)[1]
    )


@cache
def ocsf_class(uid, profiles):
    schema = OcsfJsonSchemaEmbedded(get_ocsf_schema(version="1.8.0"))
    return Draft202012Validator(schema.get_class_schema(schema.lookup_class_name_from_uid(uid), [*profiles]))


def test_the_key_is_never_an_events_own_host_or_session(state):
    session = state.add(SAMPLES["fetch"], SAMPLES["overlap"], event("from-a-later-version"))
    header, fetch, overlap, unknown, end = lines = state.events()
    assert [*map(key, lines)] == [("example", session, seq) for seq in range(5)]
    assert (fetch["remote_host"], overlap["other_session"]) == ("a.test", "0123456789ab")
    assert [each["kind"] for each in (header, unknown, end)] == ["header", "from-a-later-version", "end"]


def test_every_kind_of_event_fits_the_official_schema(state):
    assert SAMPLES.keys() >= SHAPES.keys() - {"seal"}
    denials = [SAMPLES["deny"] | {"denied": kind, "target": target} for kind, target in DENIED]
    more = (
        ran(1, None, "sh") | {"container": "c" * 64},
        SAMPLES["write"] | {"path": HOOK},
        changed(HOOK, 1),
        event("create", by=1, path=HOOK, rule="r", type="file"),
        SAMPLES["fetch"] | {"outcome": "failed: refused"},
        SAMPLES["deny"] | {"enforced": False},
    )
    session = state.add(*more, *denials, *SAMPLES.values())
    with state.log(session).open("a") as log:
        log.write("damage\n")
    objects = state.events("--format", "ocsf", status=1)
    for each in objects:
        ocsf_class(each["class_uid"], tuple(each["metadata"]["profiles"])).validate(each)
    assert len({each["metadata"]["uid"] for each in objects}) == len(objects)

    def classes(kind):
        return [each["class_uid"] for each in objects if each["metadata"]["event_code"] == kind]

    assert classes("deny")[1:9] == [1001, 1001, 1007, 4001, 4001, 4003, 0, 0]
    assert classes("write")[:2] == classes("create")[:2] == classes("change")[:2] == [1001, 2004]
    assert (classes("secret_read"), classes("lookup"), classes("exit")) == ([1001, 2004], [4003], [1007])
    audited, refused = [each for each in objects if "policy" in each][:2]
    assert (audited["action"], refused["action"], refused["disposition"]) == ("Allowed", "Denied", "Blocked")
    assert not ocsf_class(1001, ()).is_valid(refused)


def test_a_cursor_goes_on_mid_session_with_the_same_objects(state, tmp_path):
    session = state.add(ran(1, None, "make"), SAMPLES["write"])
    whole, flags = state.log(session).read_bytes(), ("--format", "ocsf", "--cursor", tmp_path / "cursor")
    expected = state.events("--format", "ocsf")
    (lock := state.path / "live" / f"{session}.lock").touch()
    (state.log(session).parent / "summary.json").touch()
    state.log(session).write_bytes(whole[: whole.index(b'"write"')])
    first = state.events(*flags)
    state.log(session).write_bytes(whole)
    lock.unlink()
    assert first + state.events(*flags) == expected and len(first) == 2
    assert expected[2]["actor"]["process"]["name"] == "make" and state.events(*flags) == []


@settings(max_examples=60)
@given(
    start=st.integers(LOG.index(b"\n") + 1, len(LOG)), length=st.integers(0, 300), junk=st.binary(max_size=20)
)
def test_damage_costs_only_the_lines_that_it_touches_and_is_told(tmp_path_factory, start, length, junk):
    data = LOG[:start] + b"\0" + junk + b"\0" + LOG[start + length :]
    (path := tmp_path_factory.getbasetemp() / "damaged.jsonl").write_bytes(data)
    events = [each.event for each in Source(str(path), "s", Position(), Native).step(is_final=True)]
    whole = {json.loads(line).get("seq") for line in set(LOG.splitlines()) & set(data.split(b"\n"))} - {None}
    assert {each["seq"] for each in events if each["kind"] != "missed"} == whole
    assert len(whole) == len(EVENTS) or any(each["kind"] == "missed" for each in events)


def test_a_bad_cursor_is_refused_and_left_as_it_is(state, tmp_path):
    (cursor := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FumehoodError, match="is not a cursor"):
        state.events("--cursor", cursor)
    assert cursor.read_text() == "mine"


def test_deletions_that_have_left_the_list_are_counted(state, tmp_path, monkeypatch):
    monkeypatch.setattr(deletions, "_MOST_BYTES", 1000)
    assert state.events("--cursor", tmp_path / "cursor") == []
    for number in range(50):
        deletions.note(StateFolder(str(state.path)), f"gone{number}", 0, "rm")
    count, *named = state.events("--cursor", tmp_path / "cursor", status=1)
    assert count["session"] is None and int(count["text"].split()[0]) + len(named) == 50


@pytest.mark.user("nobody")
def test_a_live_denial_arrives_and_a_kill_or_a_pruning_hides_nothing(lab):
    line = [FUMEHOOD, "events", "--follow", "--cursor", str(lab.top / "siem")]
    with (out := lab.top / "out").open("w") as file:
        follower = lab.launch(line, stdout=file)
    lab.run(f"touch {lab.outside}/x", "--keep", "--name", "kept")
    wait_for(lambda: '"kind":"deny"' in out.read_text(), "the denial")
    wait_for(lambda: [*lab.state.glob("metrics/siem-*.follower")], "its progress")
    assert "another `fumehood events`" in lab.call(*line).stderr
    assert lab.json("ls")[0]["state"] == "kept" and metric(lab, "follower_missed_total") == 0
    follower.kill()
    follower.wait()

    lab.fumehood("stop", "kept")
    gone = lab.run("true").receipt["session"]
    assert lab.fumehood("rm", gone).status == 0
    resumed = lab.fumehood("events", *line[3:])
    lines = json_lines(out.read_text().rpartition("\n")[0] + "\n" + resumed.stdout)
    (missed,) = [each for each in lines if each["kind"] == "missed"]
    assert (resumed.status, missed["session"]) == (1, gone) and "deleted by rm" in resumed.stderr
    assert {key(each) for each in lines if each is not missed} == logged(lab)
    assert metric(lab, "follower_missed_total") == 1
    assert metric(lab, "follower_lag_seconds") < metric(lab, "follower_lag_seconds")
    assert lab.fumehood("prune", "--max-size", "0").status == 0
    assert lab.fumehood("events", *line[3:]).stdout == ""


@pytest.mark.user("nobody")
def test_a_reader_that_never_reads_holds_up_no_session_and_sees_only_its_own(lab):
    theirs = lab.run("true", "--user", "root").receipt["session"]
    follower = lab.launch([FUMEHOOD, "events", "--follow"], **lab.as_user())
    run = lab.run("for i in $(seq 2000); do echo >$i; done")
    assert run.receipt["complete"] and len(run.receipt["changed"]) == 2000
    for text in follower.stdout:
        line = json.loads(text)
        assert line["session"] != theirs
        if line["kind"] == "end":
            break
    follower.send_signal(signal.SIGINT)
    assert (line["kind"], follower.wait(), follower.stderr.read()) == ("end", 130, "")


@pytest.mark.user("root")
def test_a_log_that_is_cut_between_lines_is_told_of(lab):
    log = lab.state / "sessions" / lab.run("true").receipt["session"] / "effects.jsonl"
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:-2]))
    run = lab.fumehood("events")
    assert run.status == 1 and "cut off" in json_lines(run.stdout)[-1]["text"]


@pytest.mark.user("root")
def test_otlp_outlasts_an_outage(lab):
    lab.run("true")
    with collector() as server:
        server.is_down = True
        flags = ["events", "--cursor", str(lab.top / "siem"), "--otlp", server.url]
        once = lab.fumehood(*flags)
        assert once.status == 2 and "OTEL_EXPORTER_OTLP_HEADERS" in once.stderr
        follower = lab.launch([FUMEHOOD, *flags, "--follow"])
        assert "trying again" in follower.stderr.readline()
        lab.run("touch during")
        server.is_down = False
        wait_for(lambda: {*map(key, server.lines)} == logged(lab), "every event")
    assert {each["host"] for each in server.lines} == {socket.gethostname()}
