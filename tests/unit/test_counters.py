"""The counter files: nothing falls, and nothing counts twice."""

import json
import os
import random
import threading
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import generate_latest

from fumehood.observer.metrics import counter_files
from fumehood.observer.metrics.counter_files import MAX_PROFILES, SessionMetrics
from fumehood.observer.metrics.counters import CounterFolder
from fumehood.observer.metrics.counts import count_event, duration_counts
from fumehood.observer.metrics.exposition import Series
from fumehood.observer.metrics.server import Address, listen_address

# As the version before the spare copy and the checksum wrote them.
OLD_TOTALS = {
    "counts": {"ci": {"sessions_started": 7, "execs": 70}},
    "canaries": {"namespace": [1700000000.5, True]},
    "merged": ["lingering"],
}
OLD_SESSION = {
    "profile": "ci",
    "backend": "namespace",
    "counts": {"sessions_started": 1, "execs": 5},
    "gauges": {"leftover_processes": 0},
    "state": "running",
    "canary": None,
    "pins": "x",
    "attached": True,
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


class Crash(BaseException):
    pass


def open_folder(path):
    return CounterFolder(str(path), str(path / "records"))


def figures(profile, execs):
    return SessionMetrics(profile, "namespace", {"sessions_started": 1, "execs": execs}, {})


def flat(reading):
    counts = reading.totals.counts
    return Counter({(profile, key): count for profile in counts for key, count in counts[profile].items()})


def samples(reading):
    return [sample for family in Series(reading).collect() for sample in family.samples]


@pytest.mark.parametrize("seed", range(25))
def test_no_count_falls_or_doubles_under_crashes_damage_and_folding(tmp_path, monkeypatch, seed):
    """A reader looks before each step that a writer takes on the disk, and any may be its last."""
    monkeypatch.setattr(counter_files, "MAX_PROFILES", 3)
    chance, exporter = random.Random(seed), open_folder(tmp_path)
    live, truth, seen, crash_rate = {}, {}, Counter(), 0.15

    def look():
        nonlocal seen
        now = flat(exporter.read())
        assert now >= seen
        assert sum(count for (_, key), count in now.items() if key == "execs") <= sum(truth.values())
        assert len({profile for profile, _ in now}) <= 3 + 1
        seen = now

    def watched(step):
        def take(*arguments):
            look()
            if chance.random() < crash_rate:
                raise Crash
            return step(*arguments)

        return take

    def end(session):
        open_folder(tmp_path).merge(session, figures(live[session], truth[session]))
        del live[session]

    def act(action):
        nonlocal exporter
        if action == "start" or not live:
            session, profile = f"s{len(truth)}", f"p{chance.randrange(6)}"
            truth[session] = 0
            try:
                open_folder(tmp_path).publish(session, figures(profile, 0))
            except Crash:
                return
            live[session] = profile
            return
        session = chance.choice(sorted(live))
        if action == "publish" and session not in ending:
            truth[session] += chance.randrange(1, 9)
            open_folder(tmp_path).publish(session, figures(live[session], truth[session]))
        elif action == "end":
            ending.add(session)
            end(session)
        elif action == "damage" and not exporter.read().damaged:
            path = chance.choice([each for each in sorted(tmp_path.iterdir()) if each.suffix != ".new"])
            if path.name != "lock":
                path.write_bytes(path.read_bytes()[: chance.randrange(20)])
        elif action == "restart" and all(map(exporter.published, live)):
            exporter = open_folder(tmp_path)

    ending = set()
    with monkeypatch.context() as patch:
        for name in ("rename", "unlink"):
            patch.setattr(os, name, watched(getattr(os, name)))
        for action in chance.choices(["start", "publish", "end", "damage", "restart"], [3, 5, 3, 1, 1], k=80):
            with suppress(Crash):
                act(action)
            look()
        crash_rate = 0
        for session in list(live):
            end(session)
    look()
    assert sum(count for (_, key), count in seen.items() if key == "execs") == sum(truth.values()) > 0


def test_a_reader_that_races_with_merges_sees_each_session_once(tmp_path):
    writer, reader = open_folder(tmp_path), open_folder(tmp_path)
    for number in range(150):
        writer.publish(f"s{number}", figures("ci", 1))
    thread = threading.Thread(target=lambda: [writer.merge(f"s{n}", figures("ci", 1)) for n in range(150)])
    thread.start()
    sums = {flat(reader.read())["ci", "execs"]}
    while thread.is_alive():
        sums.add(flat(reader.read())["ci", "execs"])
    assert (sums, reader.read().live) == ({150}, [])


def test_profiles_past_the_cap_go_to_other_and_the_first_keep_their_labels(tmp_path):
    folder = open_folder(tmp_path)
    folder.publish("first", figures("slow", 1))
    for number in range(MAX_PROFILES - 1):
        folder.merge(f"s{number}", figures(f"p{number}", 1))
    full = samples(folder.read())
    assert {each.value for each in full if each.labels.get("profile") == "other"} == {0}
    for number in range(200):
        folder.count_start_failure(f"q{number}")
    folder.publish("late", figures("late", 4))
    folder.merge("plain", figures("default", 2))
    folder.merge("first", figures("slow", 3))
    reading = folder.read()
    assert [flat(reading)[each, "execs"] for each in ("slow", "default", "other", "late")] == [3, 2, 4, 0]
    assert flat(reading)["other", "start_failures"] == 200
    assert [each.profile for each in reading.live] == ["other"]
    assert len([each for each in samples(reading) if "backend" not in each.labels]) == len(full)
    assert (tmp_path / "totals.json").stat().st_size < 4096


def test_a_folder_of_the_previous_version_keeps_its_totals(tmp_path):
    (tmp_path / "records/ended").mkdir(parents=True)
    (tmp_path / "records/ended/summary.json").write_text("x" * 100)
    many = {f"p{number}": {"execs": 1} for number in range(MAX_PROFILES + 5)}
    (tmp_path / "totals.json").write_text(json.dumps(OLD_TOTALS | {"counts": OLD_TOTALS["counts"] | many}))
    for session in ("lingering", "running"):
        (tmp_path / f"{session}.counters").write_text(json.dumps(OLD_SESSION))
    folder = open_folder(tmp_path)
    before = folder.read()
    assert (flat(before)["ci", "execs"], before.damaged) == (75, 0)
    folder.merge("running", folder.published("running"))
    (tmp_path / "totals.json").write_text("")
    after = folder.read()
    assert (flat(after), after.totals.canaries) == (flat(before), OLD_TOTALS["canaries"])
    assert after.record_bytes() == 100


@pytest.mark.parametrize("name", ["totals.json", "totals.spare"])
@pytest.mark.parametrize("damage", [b"", b"\0" * 99, b"[]", b"[" * 100_000, "digit"], ids=range(5))
def test_one_damaged_copy_of_the_totals_costs_nothing(tmp_path, name, damage):
    folder, path = open_folder(tmp_path), tmp_path / name
    folder.merge("one", figures("ci", 77))
    path.write_bytes(path.read_bytes().replace(b": 77}", b": 17}") if damage == "digit" else damage)
    assert (flat(folder.read())["ci", "execs"], folder.read().damaged) == (77, 1)
    folder.merge("two", figures("ci", 1))
    assert (flat(folder.read())["ci", "execs"], folder.read().damaged) == (78, 0)


def test_the_loss_of_both_copies_stays_in_sight(tmp_path):
    folder = open_folder(tmp_path)
    folder.merge("one", figures("ci", 77))
    folder.publish("live", figures("ci", 2))
    for path in tmp_path.glob("totals.*"):
        path.write_text("torn")
    folder.merge("two", figures("ci", 1))
    assert (flat(folder.read())["ci", "execs"], folder.read().damaged) == (3, 2)
    assert [path.read_text() for path in tmp_path.glob("*.damaged")] == ["torn"] * 2


@given(st.sampled_from(SessionMetrics._fields), st.sampled_from(counter_files.Totals._fields), JSON)
def test_no_value_in_a_file_costs_another_file_its_figures(tmp_path, of_session, of_totals, value):
    (tmp_path / "sound.counters").write_text(json.dumps(OLD_SESSION | {"profile": "sound"}))
    (tmp_path / "strange.counters").write_text(json.dumps(OLD_SESSION | {of_session: value}))
    (tmp_path / "totals.json").write_text(json.dumps(OLD_TOTALS | {of_totals: value}))
    text = generate_latest(Series(open_folder(tmp_path).read()))
    assert b'fumehood_execs_total{profile="sound"} 5.0' in text


@pytest.mark.parametrize(
    ("denied", "target", "attempts"),
    [
        ("connect", "/srv/engine", 3),
        ("connect", "/run/user/7/podman/podman.sock", 3),
        ("connect", "192.0.2.1:2375", 3),
        ("connect", "[::1]:2376", 3),
        ("connect", "192.0.2.1:12375", 0),
        ("connect", "/tmp/x:2375", 0),
        ("connect", "/run/dbus/system_bus_socket", 0),
        ("write", "/srv/engine", 0),
    ],
)
def test_what_is_an_attempt_on_an_engine(denied, target, attempts):
    counts = Counter()
    event = {"kind": "deny", "denied": denied, "target": target, "enforced": True, "count": 3}
    count_event(counts, event, {"/srv/engine"})
    assert counts["engine_attempts"] == attempts


def test_durations_fill_cumulative_buckets(tmp_path):
    folder = open_folder(tmp_path)
    for seconds in (-3, 1, 1.5, 10**6):
        folder.merge(f"s{seconds}", SessionMetrics("default", "", duration_counts(seconds), {}))
    found = {
        each.labels.get("le", each.name): each.value
        for each in samples(folder.read())
        if "duration" in each.name
    }
    assert [found[bound] for bound in ("1.0", "5.0", "86400.0", "+Inf")] == [2, 3, 3, 4]
    assert found["fumehood_session_duration_seconds_sum"] == 10**6 + 2.5


@pytest.mark.parametrize(
    ("text", "address"),
    [
        *[("", "127.0.0.1:9876"), (":80", "127.0.0.1:80"), ("80", "127.0.0.1:80"), ("[::]", "[::]:9876")],
        *[("0.0.0.0", "0.0.0.0:9876"), ("localhost:1", "localhost:1"), ("[::1]:0", "[::1]:0")],
    ],
)
def test_listen_addresses(text, address):
    assert str(listen_address(text)) == address


@given(st.ip_addresses(), st.integers(0, 65535))
def test_an_address_reads_back_as_it_prints(host, port):
    assert listen_address(str(Address(str(host), port))) == (str(host), port)
