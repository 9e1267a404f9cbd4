"""Bundles: what `export` writes, and what the readers make of one from elsewhere."""

import gzip
import hashlib
import io
import json
import os
import stat
import subprocess
import sys
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.base.errors import FumehoodError
from fumehood.observer.log import bundle_reader, bundle_writer
from fumehood.observer.log.bundle_reader import Bundle
from tests.formats import assert_kept
from tests.machine import FUMEHOOD
from tests.unit.records import EVENTS, FIXTURES, LOG, SEAL, call, show, verify, written
from tests.unit.test_replay import _WITHOUT_LINUX

pytestmark = [pytest.mark.native, pytest.mark.filterwarnings("ignore:Duplicate name")]

LOG_PATH, BUNDLE_PATH = FIXTURES / "format-1.jsonl", FIXTURES / "format-1.zip"
BUNDLE = BUNDLE_PATH.read_bytes()


def unpacked(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


MEMBERS = unpacked(BUNDLE)


def packed(members, *more, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in (*members.items(), *more):
            archive.writestr(name, content)
    return data.getvalue()


def within(folder):
    return {folder + name: content for name, content in MEMBERS.items()}


def without(name):
    return {other: content for other, content in MEMBERS.items() if other != name}


def with_manifest(**fields):
    return MEMBERS | {"manifest.json": json.dumps(json.loads(MEMBERS["manifest.json"]) | fields)}


def marked_encrypted():
    data = bytearray(BUNDLE)
    data[data.index(b"PK\x01\x02") + 8] |= 1
    return bytes(data)


def link():
    entry = zipfile.ZipInfo("link")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry, "receipt.txt"


def test_a_format_1_bundle_opens_whole():
    expected = json.loads((FIXTURES / "format-1.receipt.json").read_text())
    assert_kept(expected, show(BUNDLE))
    assert verify(BUNDLE, "--seal", SEAL)["intact"]
    assert call("replay", BUNDLE_PATH) == call("replay", LOG_PATH)


def test_export_writes_what_its_manifest_lists(tmp_path):
    (output := tmp_path / "out.zip").write_text("earlier")
    assert call("export", LOG_PATH, "-o", output) == (0, "")
    members = unpacked(output.read_bytes())
    manifest = json.loads(members.pop("manifest.json"))
    assert (manifest["format"], manifest["seal"], manifest["state"]) == (1, SEAL, "exited")
    assert manifest["members"] == {
        name: {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        for name, data in members.items()
    }
    assert members["effects.jsonl"] == LOG and json.loads(members["receipt.json"]) == show(LOG)
    assert members["receipt.txt"].decode() == call("show", LOG_PATH)[1]
    assert stat.S_IMODE(output.stat().st_mode) == 0o600 and os.listdir(tmp_path) == ["out.zip"]


def test_a_bundle_passes_through_a_pipe_and_an_appending_file(tmp_path):
    script = '"$0" export "$1" -o - | "$0" verify /dev/stdin && "$0" export "$1" -o - >> b && "$0" verify ./b'
    done = subprocess.run(
        ["sh", "-c", script, FUMEHOOD, LOG_PATH], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.count(SEAL)) == (0, 2), done.stderr


def test_a_failed_export_destroys_nothing(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (log := tmp_path / "log").write_bytes(LOG)
    (output := tmp_path / "out.zip").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full_disk)
    for place, complaint in [
        (output, "No space"),
        (log, "record itself"),
        (tmp_path, "a folder"),
        (tmp_path / "none/out.zip", "No such file"),
        (tmp_path / "state/out.zip", "state folder"),
    ]:
        with pytest.raises(FumehoodError, match=complaint):
            call("export", log, "-o", place, "--state-dir", tmp_path / "state")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "log": LOG,
        "out.zip": b"earlier",
    }


def test_export_replaces_a_link_and_spares_its_target(tmp_path):
    (tmp_path / "target").write_text("earlier")
    (tmp_path / "out.zip").symlink_to("target")
    call("export", LOG_PATH, "-o", tmp_path / "out.zip")
    assert (tmp_path / "target").read_text() == "earlier" and call("verify", tmp_path / "out.zip")[0] == 0


def test_export_does_not_mend_a_cut_log(tmp_path, capsys):
    (tmp_path / "log").write_bytes(written(EVENTS[:9]))
    call("export", tmp_path / "log", "-o", tmp_path / "out.zip")
    assert "not intact" in capsys.readouterr().err
    assert verify((tmp_path / "out.zip").read_bytes())["fault"]["code"] == "cut"


def test_the_most_repetitive_log_is_not_taken_for_a_bomb(tmp_path):
    (tmp_path / "log").write_bytes(written(EVENTS[:1], [{"kind": "x", "y": "a" * (20 << 20)}], EVENTS[-1:]))
    call("export", tmp_path / "log", "-o", tmp_path / "out.zip")
    assert call("verify", tmp_path / "out.zip")[0] == 0


ORDINARY = {
    "from-a-mac": packed(
        {"run 1/": ""} | within("run 1/") | within("__MACOSX/run 1/._") | {".DS_Store": "x"}
    ),
    "backslashes": packed(within("a\\b\\")),
    "dot-slash": packed(within("./")),
    "stored": packed(MEMBERS, method=zipfile.ZIP_STORED),
    "crlf-log": packed(MEMBERS | {"effects.jsonl": LOG.replace(b"\n", b"\r\n")}),
    "unknown-members": packed(with_manifest(later=1) | {"report.html": "x", "content/manifest.json": "x"}),
    "a-zipped-log": packed({"effects.jsonl": LOG}),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_a_bundle_that_was_zipped_again_just_works(name):
    assert show(ORDINARY[name]) == show(LOG) and verify(ORDINARY[name], "--seal", SEAL)["intact"]


def test_an_unpacked_bundle_opens_and_a_tar_of_it_is_no_fault(tmp_path):
    zipfile.ZipFile(BUNDLE_PATH).extractall(tmp_path / "run")
    status, text = call("verify", tmp_path / "run")
    assert status == 0 and SEAL in text and "NOT VOUCHED FOR: receipt.json, receipt.txt\n" in text
    with tarfile.open(tmp_path / "run.tgz", "w:gz") as archive:
        archive.add(tmp_path / "run", "run")
    with pytest.raises(FumehoodError, match="tar archive"):
        call("verify", tmp_path / "run.tgz")


def test_a_member_opens_by_name():
    bundle = Bundle(io.BytesIO(packed(within("a/") | {"a/content/00": "kept"})), "bundle")
    assert bundle.open("content/00").read() == b"kept" and "content/01" not in bundle


def test_the_receipts_inside_are_never_believed():
    forged = packed(MEMBERS | {"receipt.json": "{}"})
    assert show(forged) == show(LOG)
    assert "receipt.json differs" in verify(forged)["fault"]["text"]


CHANGED = {
    "edited": packed(MEMBERS | {"effects.jsonl": LOG.replace(b"/srv/outside", b"/srv/app/out")}),
    "seal": packed(MEMBERS | {"effects.jsonl": written(EVENTS[:5], EVENTS[-1:])}),
    "cut": packed(MEMBERS | {"effects.jsonl": written(EVENTS[:1])}),
    "member": packed(without("receipt.txt")),
    "member, by its checksum": packed(MEMBERS, method=zipfile.ZIP_STORED).replace(b'"seq":7', b'"seq":8'),
}


@pytest.mark.parametrize("name", CHANGED)
def test_verify_finds_a_change_in_a_bundle(name):
    assert verify(CHANGED[name])["fault"]["code"] == name.partition(",")[0]


REFUSED = [
    ("out of its folder", lambda: packed(MEMBERS, ("../x", ""))),
    ("out of its folder", lambda: packed(MEMBERS, ("a\\..\\..\\x", ""))),
    ("out of its folder", lambda: packed(MEMBERS, ("/x", ""))),
    ("is a link", lambda: packed(MEMBERS, link())),
    ("two members", lambda: packed(MEMBERS, ("effects.jsonl", LOG))),
    ("two members", lambda: packed(MEMBERS, ("./Effects.jsonl", LOG))),
    ("2 records", lambda: packed(within("a/") | within("b/"))),
    ("300 times", lambda: packed(MEMBERS | {"effects.jsonl": LOG + b"\n" * (20 << 20)})),
    ("a second time", lambda: packed(MEMBERS | {"effects.jsonl": gzip.compress(LOG)})),
    ("other than deflate", lambda: packed(MEMBERS, method=zipfile.ZIP_BZIP2)),
    ("encrypted", marked_encrypted),
    ("cut short", lambda: BUNDLE[:-30]),
    ("format 2", lambda: packed(with_manifest(format=2, members=None))),
    ("manifest.json that is damaged", lambda: packed(with_manifest(members={"a": 1}))),
    ("no member effects.jsonl", lambda: packed(without("effects.jsonl"))),
    ("no bundle", lambda: packed({"notes.txt": ""})),
]


@pytest.mark.parametrize(("complaint", "make"), REFUSED, ids=[complaint for complaint, _ in REFUSED])
def test_a_bad_bundle_gets_a_clear_error(complaint, make):
    for read in (show, verify):
        with pytest.raises(FumehoodError, match=complaint):
            read(make())


def test_an_endless_list_of_members_is_refused_unread(monkeypatch):
    monkeypatch.setattr(bundle_reader, "MAX_INDEX", 10_000)
    assert verify(BUNDLE)["intact"]
    with pytest.raises(FumehoodError, match="list of members"):
        verify(packed(MEMBERS | {str(number): "" for number in range(300)}))


_PLACES = st.integers(0, len(BUNDLE) - 1) | st.integers(BUNDLE.index(b"PK\x01\x02"), len(BUNDLE) - 1)


@given(st.dictionaries(_PLACES, st.integers(0, 255), min_size=1, max_size=3))
def test_no_damage_gives_a_traceback_or_passes_with_another_receipt(damage):
    data = bytes(damage.get(place, byte) for place, byte in enumerate(BUNDLE))
    try:
        is_intact = verify(data)["intact"]
        receipt = show(data)
    except FumehoodError:
        return
    assert not is_intact or receipt == show(LOG)


@pytest.mark.parametrize("record", [LOG_PATH, BUNDLE_PATH], ids=["log", "bundle"])
@pytest.mark.parametrize(
    ("arguments", "said"),
    [("show", "status 3"), ("replay", "rm#4"), ("verify", SEAL), ("policy learn", "/srv/outside")],
)
def test_it_opens_without_linux(record, arguments, said):
    command = [sys.executable, "-I", "-c", _WITHOUT_LINUX, *arguments.split(), record.name]
    done = subprocess.run(command, cwd=FIXTURES, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and said in done.stdout


@given(st.lists(st.binary(max_size=400), unique=True), st.binary(max_size=2000), st.integers(1, 1000))
def test_the_writers_buffer_changes_no_byte(contents, log, chunk):
    by_digest = {hashlib.sha256(each).hexdigest(): each for each in contents}
    sizes = {digest: len(each) for digest, each in by_digest.items()}

    def bundle():
        bundle_writer.write_bundle(output := io.BytesIO(), {}, {"log": io.BytesIO(log)}, sizes, by_digest.get)
        return output.getvalue()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bundle_writer, "_CHUNK", chunk)
        buffered = bundle()
        patch.setattr(bundle_writer, "_Window", lambda file: file)
        assert buffered == bundle()
