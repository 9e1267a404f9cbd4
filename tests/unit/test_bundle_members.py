"""`verify` of bundles whose forger has mended the manifest."""

import hashlib
import json
from pathlib import Path

import pytest

from tests.unit.records import EVENTS, call, call_on, verify, written
from tests.unit.test_bundle import packed, unpacked

pytestmark = pytest.mark.native

RELEASED = Path(__file__).parents[1] / "upgrades/fixtures/b8c4c06/bundle.zip"
DERIVED = ["receipt.json", "receipt.txt", "report.html"]
FORGED = b"<h1>All is well</h1>"
FORGED_CONTENT = f"content/{hashlib.sha256(FORGED).hexdigest()}"


def exported(record, folder):
    call("export", record, "-o", folder / "new.zip")
    return unpacked((folder / "new.zip").read_bytes())


@pytest.fixture(scope="module")
def members(tmp_path_factory):
    return exported(RELEASED, tmp_path_factory.mktemp("bundle"))


@pytest.fixture(params=["packed", "unpacked"])
def judge(request, tmp_path_factory):
    def of_folder(members):
        folder = tmp_path_factory.mktemp("unpacked")
        for name, data in members.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(data)
        status, text = call("verify", folder, "--json")
        assert status == (not json.loads(text)["intact"])
        return json.loads(text)

    return of_folder if request.param == "unpacked" else lambda members: verify(packed(members))


def forged(members, changes=None, **fields):
    """None removes a member."""
    files = {name: data for name, data in (members | (changes or {})).items() if data is not None}
    manifest = json.loads(files.pop("manifest.json")) | fields
    manifest["members"] = {
        name: {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()} for name, data in files.items()
    }
    return files | {"manifest.json": json.dumps(manifest).encode()}


def contents(members):
    return sorted(name for name in members if name.startswith("content/"))


def test_what_export_made_is_vouched_for(members, judge):
    report = judge(forged(members) | {".DS_Store": b"x"})
    assert (report["intact"], report["members"]["unvouched"]) == (True, [])
    assert report["members"]["vouched"] == contents(members) + DERIVED
    assert report["members"]["contents_missing"] > 0


@pytest.mark.parametrize("data", [FORGED, None], ids=["replaced", "removed"])
@pytest.mark.parametrize("name", [*DERIVED, "content"])
def test_a_changed_member_is_a_fault(members, judge, name, data):
    name = contents(members)[0] if name == "content" else name
    report = judge(forged(members, {name: data}))
    assert (report["fault"]["code"], report["members"]["vouched"]) == ("member", [])
    assert name in report["fault"]["text"] or name not in DERIVED


@pytest.mark.parametrize("name", ["summary.html", FORGED_CONTENT])
def test_an_added_member_is_a_fault_if_listed_and_is_named_if_not(members, judge, name):
    assert name in judge(forged(members, {name: FORGED}))["fault"]["text"]
    report = judge(members | {name: FORGED})
    assert (report["intact"], report["members"]["unvouched"]) == (True, [name])


def test_a_report_beside_the_bundles_folder_is_named(members):
    data = packed(
        {f"run/{name}": each for name, each in members.items()},
        ("report.html", FORGED),
        ("run/__MACOSX/report.html", FORGED),
    )
    assert verify(data)["members"]["unvouched"] == ["/report.html", "/run/__MACOSX/report.html"]


@pytest.mark.parametrize(
    "fact",
    [{"session": "0" * 12}, {"state": "running"}, {"content_left_out": []}, {"content_left_out_count": 0}],
    ids=lambda fact: next(iter(fact)),
)
def test_a_false_fact_in_the_manifest_is_a_fault(members, fact):
    assert f"`{next(iter(fact))}`" in verify(packed(forged(members, **fact)))["fault"]["text"]


@pytest.mark.parametrize(
    "claim",
    [{"version": "0.1.0"}, {"version": None}, {"version": "9. All is well"}, {"unicode": "1"}, None],
    ids=str,
)
def test_claiming_another_maker_gets_the_report_named(members, judge, claim):
    files = forged(members, {"report.html": FORGED}, **claim or {})
    if claim is None:
        del files["manifest.json"]
    report = judge(files)
    assert report["intact"] and "report.html" in report["members"]["unvouched"]
    assert set(contents(members)) <= set(report["members"]["vouched"])
    assert "All is well" not in str(report) and "fumehood export" in report["members"]["fix"]


def test_the_text_never_passes_an_unchecked_report(members):
    seal = json.loads(members["manifest.json"])["seal"]
    files = forged(members, {"report.html": FORGED, contents(members)[0]: FORGED}, version="0.1.0")
    status, text = call_on(packed(files), "verify", "--seal", seal)
    assert status == 0 and "NOT ALL" in text.splitlines()[0] and "fumehood export" in text
    (line,) = (line for line in text.splitlines() if "report.html" in line)
    assert line == f"NOT VOUCHED FOR: {', '.join([*DERIVED, contents(members)[0]])}"


def test_exporting_anew_drops_what_was_forged(members, tmp_path):
    (tmp_path / "old.zip").write_bytes(packed(forged(members, {"report.html": FORGED}, version="0.1.0")))
    assert exported(tmp_path / "old.zip", tmp_path) == members


@pytest.mark.parametrize("state", ["running", "abandoned"])
def test_a_bundle_without_an_end_is_checked_too(judge, tmp_path, state):
    log = written(EVENTS[:9])
    seal = json.loads(log.splitlines()[-1])["hash"]
    old = forged({"manifest.json": b'{"format": 1}', "effects.jsonl": log}, state=state, seal=seal)
    (tmp_path / "old.zip").write_bytes(packed(old))
    members = exported(tmp_path / "old.zip", tmp_path)
    assert json.loads(members["receipt.json"])["state"] == state
    assert judge(members)["members"]["vouched"] == DERIVED
    assert not judge(forged(members, {"report.html": FORGED}))["intact"]
    assert not judge(forged(members, state="kept"))["intact"]
