"""verify and export, on the records of real sessions."""

import json
import stat
import zipfile

import pytest

from tests.client.accounts import Accounts
from tests.lifecycle.watch import abandon, assert_explained, keep, succeed
from tests.machine import FUMEHOOD

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]

BUSY = "for n in $(seq 600); do echo > f$n; done; echo > \"$(printf 'caf\\351\\r')\"; echo > ../app-old/x"


def test_a_record_travels_and_tampering_shows(lab):
    receipt = lab.run(BUSY).receipt
    session, seal, bundle = receipt["session"], receipt["seal"], lab.outside / "run.zip"
    assert seal in succeed(lab, "export", session, "-o", bundle, **lab.as_user()).stderr
    log = lab.state / "sessions" / session / "effects.jsonl"
    whole = log.read_bytes()
    assert zipfile.ZipFile(bundle).read("effects.jsonl") == whole
    assert lab.json("verify", session, "--seal", seal)["ended"]

    log.write_bytes(whole[: whole.rindex(b'{"kind":"end",')])
    cut = lab.fumehood("verify", session)
    assert cut.status == 1 and "though the session ran to its end" in cut.stdout

    succeed(lab, "rm", session)
    assert lab.json("show", bundle, **lab.as_user()) == receipt
    report = lab.json("verify", bundle, "--seal", seal, **lab.as_user())
    assert report["vouched"]["events"] == report["events"] > 600


def test_a_busy_session_gives_consistent_prefixes(lab):
    held = keep(lab, "(while :; do echo > f; rm f; done) >/dev/null 2>&1 &")
    seals = [held.run.receipt["seal"]]
    for _ in range(3):
        assert not lab.json("verify", held.id)["ended"]
        assert "is kept" in succeed(lab, "export", held.id, "-o", lab.outside / "live.zip").stderr
        seals.append(json.loads(zipfile.ZipFile(lab.outside / "live.zip").read("receipt.json"))["seal"])
        report = lab.json("verify", lab.outside / "live.zip")
        assert (report["seal"], report["members"]["unvouched"]) == (seals[-1], [])
    succeed(lab, "stop", held.id)
    for seal in seals:
        report = lab.json("verify", held.id, "--seal", seal)
        assert report["ended"] and report["vouched"]["events"] < report["events"]


def test_an_abandoned_record_is_intact_so_far_but_a_bare_copy_is_cut(lab):
    held = abandon(lab)
    succeed(lab, "export", held.id, "-o", lab.outside / "run.zip")
    for record in (held.id, lab.outside / "run.zip"):
        assert "its supervisor died" in succeed(lab, "verify", record).stdout
    copy = lab.file("copy.jsonl", (lab.state / "sessions" / held.id / "effects.jsonl").read_bytes())
    assert lab.fumehood("verify", copy).status == 1


def test_under_sudo_the_bundle_is_written_as_the_caller(lab):
    session = lab.run("true").receipt["session"]
    (roots := lab.top / "roots.txt").write_text("earlier")
    with Accounts(lab) as accounts:
        export = ("sudo", FUMEHOOD, "export", session, "--state-dir", lab.state, "-o")
        assert_explained(accounts.call(*export, roots), 2, "Permission denied")
        assert accounts.call(*export, "run.zip").status == 0
    status = (lab.root / "run.zip").stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (lab.uid, lab.gid, 0o600)
    assert roots.read_text() == "earlier" and lab.json("verify", "run.zip")["intact"]


def test_the_report_in_a_bundle_shows_a_planted_hook_and_is_made_again_without_the_store(lab):
    lab.file("app/.git/config", "[core]\n")
    lab.file("app/deploy", "plain\n")
    script = """mkdir .git/hooks; echo planted-$((6 * 7)) > .git/hooks/pre-push
        echo $((6 * 7))hush >> .git/config
        printf -- '-----BEGIN RSA %s KEY-----\\n' PRIVATE > deploy; echo new > code"""
    seal = lab.run(script, "--snapshot").receipt["seal"]
    succeed(lab, "export", "last", "-o", bundle := lab.top / "run.zip")
    succeed(lab, "rm", "last")
    with zipfile.ZipFile(bundle) as archive:
        assert b"planted-42" in archive.read("report.html")
        assert not any(b"42hush" in archive.read(name) for name in archive.namelist())
    elsewhere = {"TZ": "Asia/Tokyo", "LANG": "C", "COLUMNS": "20", "HOME": "/"}
    members = lab.json("verify", bundle, "--seal", seal, cwd="/", env=elsewhere)["members"]
    assert ("report.html" in members["vouched"], members["unvouched"]) == (True, [])
    assert members["contents_missing"] == 1
