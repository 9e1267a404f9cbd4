"""`fumehood archive`, into a folder."""

import contextlib
import os
import shutil
import stat

import pytest

from fumehood.base.errors import FumehoodError
from fumehood.fleet.archive.places import Folder
from fumehood.fleet.tables.schema import TABLES
from tests.fleet.states import SAMPLE, State, changed, ran
from tests.machine import FUMEHOOD
from tests.unit.records import call

pytestmark = pytest.mark.native
WORK = (ran(1, None, "make"), changed("/srv/app/a", 1))


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "archive"


def rows(state, *source):
    return {table: state.json("query", f"FROM {table} ORDER BY ALL", *source) for table in TABLES}


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_repeat_adds_only_what_is_new_and_keeps_what_was_pruned(state, archive):
    first = state.add(*WORK)
    assert state.json("archive", archive)["added"] == [first]
    before = stamps(archive)
    assert state.json("archive", archive)["already_there"] == 1 and stamps(archive) == before
    second = state.add(*WORK)
    expected = rows(state)
    shutil.rmtree(state.log(first).parent)
    assert state.json("archive", archive)["added"] == [second]
    assert rows(state, "--from", archive) == expected
    assert len([*archive.glob("tables/execs/date=2026-12-25/host=example/*")]) == 1
    assert not any(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) for path in archive.rglob("*"))


@pytest.mark.parametrize("puts", range(1, 6))
def test_a_run_that_dies_after_any_file_is_made_good_even_after_a_reboot(state, archive, monkeypatch, puts):
    sessions, put, left = {state.add(*WORK), state.add(*WORK)}, Folder.put, iter(range(puts))
    with monkeypatch.context() as patch, contextlib.suppress(StopIteration):
        patch.setattr(Folder, "put", lambda *arguments: (next(left), put(*arguments)))
        patch.setattr("fumehood.fleet.archive.writer._writer_name", lambda _: "before-the-boot")
        state.call("archive", archive)
    assert state.json("archive", archive)["added"]
    assert {path.stem for path in archive.rglob("*.zip")} == sessions
    sql = " UNION ALL ".join(f"SELECT session FROM {table}" for table in TABLES)
    assert len(state.json("query", sql, "--from", archive)) == 6


@pytest.mark.user("root")
def test_hosts_of_one_name_write_at_once(lab, archive, tmp_path):
    states = [State(tmp_path / f"state-{number}") for number in range(3)]
    sessions = {each.add(*WORK) for each in states for _ in range(3)}
    lines = ([FUMEHOOD, "archive", "--state-dir", each.path, archive] for each in (*states, states[0]))
    assert [each.wait() for each in [*map(lab.launch, lines)]] == [0] * 4
    found = [row["session"] for row in states[0].json("query", "FROM execs", "--from", archive)]
    assert sorted(found) == sorted(sessions)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-20],
        lambda data: data[:4] + b"\xff" * 600 + data[604:],
        lambda _: next(SAMPLE.glob("tables/reads/*/*/*")).read_bytes(),
    ],
    ids=["empty", "cut", "pages", "another table's"],
)
@pytest.mark.parametrize("host", ["build-1", "build-4"])
def test_a_damaged_file_costs_only_its_rows_and_is_named(state, archive, capfd, damage, host):
    shutil.copytree(SAMPLE, archive)
    (file,) = archive.glob(f"tables/execs/*/host={host}/*")
    file.write_bytes(damage(file.read_bytes()))
    found = state.json("exposure", "example/colours", "--from", archive)
    assert {each["host"] for each in found} == {"build-1", "build-3", "build-4"} - {host}
    assert capfd.readouterr().err.count(f"left out {file}") == 1
    assert len(state.json("query", "SELECT DISTINCT host FROM execs", "--from", archive)) == 3


def test_a_host_whose_reads_are_damaged_does_not_look_clean(state, archive):
    shutil.copytree(SAMPLE, archive)
    next(archive.glob("tables/reads/*/host=build-1/*")).write_text("damage")
    suspects = state.call("exposure", "example/colours", "--from", archive)[1].partition("so suspect all")[2]
    assert "build-1" in suspects and "build-3" not in suspects and "ROWS ARE MISSING" in suspects


def test_the_writer_sets_its_damaged_file_aside_and_names_a_damaged_record(state, archive, capfd):
    state.add(*WORK)
    state.json("archive", archive)
    (file,) = archive.glob("tables/execs/*/*/*")
    file.write_text("damage")
    later, damaged = state.add(*WORK), state.add(*WORK)
    state.log(damaged).write_text("damage")
    assert state.call("archive", archive)[0] == 1
    said = capfd.readouterr().err
    assert f"left out session {damaged}" in said and f"set aside {file}" in said
    assert [row["session"] for row in state.json("query", "FROM execs", "--from", archive)] == [later]
    assert "found it damaged" in capfd.readouterr().err


def test_what_is_no_archive_is_refused(state, tmp_path):
    for place in (tmp_path, tmp_path / "absent", "gs://bucket", "s3:/bucket", "s3://"):
        with pytest.raises(FumehoodError, match="archive"):
            state.json("blame", "a", "--from", place)
    (tmp_path / "fumehood-archive.json").write_text('{"format": 2}')
    with pytest.raises(FumehoodError, match="Upgrade"):
        state.json("archive", tmp_path)


def test_the_sample_is_an_archive_of_the_first_format_whose_bundles_verify():
    bundles = [*SAMPLE.rglob("*.zip")]
    assert len(bundles) == 4 and all(call("verify", each)[1].startswith("intact") for each in bundles)


@pytest.mark.user("member")
def test_bundles_keep_their_signatures_and_prune_spares_the_rest(lab):
    def as_root(*arguments):
        return lab.call(FUMEHOOD, *arguments)

    archive = lab.top / "archive"
    first = lab.run("echo new >a", "--snapshot").receipt
    lab.run("true", "--keep")
    assert "added 1 session" in (run := as_root("archive", archive)).stdout and "1 not ended" in run.stdout
    second = lab.run("true").receipt["session"]
    own = lab.member("archive", lab.home / "mine")
    assert "added 2 sessions" in own.stdout and "`prune` heeds only" in own.stderr

    pruned = as_root("prune", "--older-than", "0")
    assert (
        f"pruned {first['session']}" in pruned.stdout and "spared 1 record that no archive" in pruned.stderr
    )
    assert second in os.listdir(lab.state / "sessions")
    (bundle,) = archive.rglob("*.zip")
    assert (
        as_root("verify", bundle, "--key", lab.state / "keys/seal.pub", "--seal", first["seal"]).status == 0
    )
    assert "+new" in as_root("diff", bundle).stdout
    assert "fumehood_archive_lag_seconds{" in as_root("metrics").stdout
    assert "is private to whoever wrote it" in lab.member("blame", "a", "--from", archive).stderr
    assert f"pruned {second}" in as_root("prune", "--older-than", "0", "--unarchived").stdout
