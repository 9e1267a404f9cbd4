"""What a record, a store or a bundle must not be trusted with."""

import json
import os
import signal
import time
import zipfile

import pytest

from fumehood.snapshot.secret_files import is_secret_shaped
from fumehood.snapshot.store import PARTS, Store
from tests.lab import wait_for

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]


@pytest.mark.parametrize(
    "script",
    [
        "cp .env backup.txt",
        "mv .env x; echo K2=1 >> x; mv x x2; echo new > .env",
        "(echo a; cat .env) > notes",
    ],
)
def test_a_secret_is_withheld_under_another_name(lab, script):
    lab.file("app/.env", "# the settings\nKEY=hush-hush\n")
    lab.run(f"{script}; printf '# the settings\\nplain text\\n' > code", "--snapshot")
    lab.fumehood("export", "last", "-o", bundle := lab.top / "bundle.zip")
    with zipfile.ZipFile(bundle) as archive:
        contents = b"".join(archive.read(name) for name in archive.namelist())
    assert b"hush" not in contents
    assert b"settings\nplain text\n" in contents
    assert "hush" not in lab.fumehood("show", "last", "--html").stdout
    assert "hush" in lab.fumehood("diff", "last").stdout


def test_secret_shaped_names():
    secret = (".docker/config.json", ".kube/config", ".my.cnf", "credentials.csv", "client_secret_123.json")
    plain = ("config.json", "docker/config.json", "kube/config", "my.csv", "client.json")
    assert [name for name in secret + plain if is_secret_shaped(f"/app/{name}")] == list(secret)


def test_an_altered_log_is_never_shown_as_sound(lab):
    receipt = lab.run("echo é > made", "--snapshot").receipt
    log = lab.state / "sessions" / receipt["session"] / "effects.jsonl"
    lines = log.read_text().splitlines(keepends=True)
    events = [json.loads(line) for line in lines]

    def judged(text):
        log.write_text(text)
        shown = lab.json("show", "last")
        codes = {gap["code"] for gap in shown["gaps"]} & {"altered", "unverifiable"}
        return codes, shown["complete"], shown["seal"]

    compact = "".join(json.dumps(each, separators=(",", ":"), ensure_ascii=False) + "\n" for each in events)
    for copy in ("".join(lines), "\r\n".join(map(str.strip, lines)), "\n".join(lines), compact):
        assert judged(copy) == (set(), True, receipt["seal"])
    for kept in (events, [each for each in events if each["kind"] != "seal"]):
        assert judged("".join(json.dumps(each) + "\n" for each in kept)) == ({"unverifiable"}, True, None)
        assert "not verifiable" in lab.fumehood("diff", "last").stderr

    # `show` does not even parse the "create" and "content" lines.
    for kind in ("header", "create", "content", "end"):
        edited = [
            line.replace("{", '{"kind":"%s","x":1,' % kind, 1) if event["kind"] == kind else line  # noqa: UP031
            for line, event in zip(lines, events, strict=True)
        ]
        assert judged("".join(edited)) == ({"altered"}, False, None)
    assert judged("".join(edited[:-1])) == ({"altered"}, False, None)
    for command in ("show", "replay", "diff", "undo"):
        run = lab.fumehood(command, "last")
        assert "fumehood verify" in run.stdout + run.stderr
        assert receipt["seal"] not in run.stdout
    assert (lab.root / "made").exists()


def test_a_snapshot_copies_again_what_the_store_has_lost(lab):
    for number in range(2_100):
        (lab.root / str(number)).write_text(f"content {number}")
    time.sleep(0.05)
    lab.run("true", "--snapshot")
    lost = [file for file in lab.state.glob("snapshots/*/objects/*/*") if file.stat().st_size < 20]
    for file in lost:
        file.unlink()
    lab.run("true", "--snapshot")
    assert len(lost) == 2_100
    assert all(file.exists() for file in lost)


def test_contents_reach_the_disk_before_an_index_is_made_the_latest(tmp_path, monkeypatch):
    for part in PARTS:
        (tmp_path / part).mkdir()
    store, synced = Store(str(tmp_path)), {}
    newest = store.index_of("/app")
    monkeypatch.setattr(os, "fsync", lambda fd: synced.update({os.fstat(fd).st_ino: os.path.exists(newest)}))
    digest = store.put(b"content")
    store.put_index("/app", "session", b"index")
    assert synced[os.stat(store.path_of(digest)).st_ino] is False
    assert os.path.exists(newest)


def test_an_interrupted_snapshot_is_counted_and_pruned(lab):
    for number in range(6_000):
        (lab.root / str(number)).write_text(f"{number:1000}")
    client = lab.start("true", "--snapshot")
    wait_for(lambda: len(list(lab.state.glob("snapshots/*/objects/*"))) > 20, "the first contents")
    client.send_signal(signal.SIGINT)
    client.communicate()
    size = sum(file.stat().st_size for file in lab.state.glob("snapshots/*/objects/*/*"))
    counted = lab.fumehood("metrics").stdout.partition("\nfumehood_state_bytes ")[2].split()[0]
    assert float(counted) >= size - 1_000 > 0
    pruned = lab.json("prune", "--older-than", "0")
    assert pruned["bytes_unclaimed"] + sum(each["bytes"] for each in pruned["pruned"]) >= size
    assert not list(lab.state.glob("snapshots/*/objects/*/*"))


def test_a_patch_for_a_folder_in_a_repository_says_how_to_apply_it(lab):
    file = lab.file("app/p/a")
    lab.run("echo new > p/a", "--snapshot", "--root", file.parent)
    assert lab.fumehood("diff", "last").stderr == ""
    lab.call("git", "init", "-q", **lab.as_user())
    patch = lab.fumehood("diff", "last")
    assert (patch.status, "`git apply --directory=p`" in patch.stderr) == (0, True)
    lab.call("git", "apply", "-R", "--directory=p", input=patch.stdout, cwd=file.parent, **lab.as_user())
    assert file.read_text() == "original\n"


def test_metrics_of_a_missing_state_folder_are_zeros_with_a_warning(lab):
    run = lab.fumehood("metrics", "--state-dir", lab.top / "typo")
    assert (run.status, "typo does not exist" in run.stderr) == (0, True)
    assert "fumehood_state_bytes 0.0" in run.stdout
    assert lab.fumehood("metrics", "--state-dir", lab.outside).stderr == ""
