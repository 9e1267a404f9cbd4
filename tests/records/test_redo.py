"""Nothing that `undo` takes away is lost, and it does not take away what was never the session's."""

import json
import mmap
import os
import signal
import time

import pytest

from tests.conformance.attempts import agent_in
from tests.conformance.disk import filesystem
from tests.lifecycle.watch import Held
from tests.records.trees import tree

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]


def skipped(lab, *words):
    run = lab.fumehood(*words, "--json")
    paths = json.loads(run.stdout)["paths"]
    reasons = {os.path.relpath(each["path"], lab.root): each["reason"] for each in paths if each["reason"]}
    assert run.status == 1 or not reasons
    return reasons


def test_redo_brings_back_all_that_undo_took_even_after_a_sweep(lab):
    lab.file("app/edited")
    lab.file("app/gone")
    before = tree(lab.root)
    script = "echo new > edited; rm gone; mkfifo pipe; truncate -s 65M large; echo end >> large"
    session = lab.run(script, "--snapshot").receipt["session"]
    after = tree(lab.root)
    assert lab.fumehood("redo", "last").stdout == "nothing to redo\n"
    for _ in range(2):
        undone = lab.fumehood("undo", "last", **lab.as_user())
        assert (undone.status, tree(lab.root)) == (0, before), undone.stdout
        assert f"fumehood redo {session}" in undone.stderr
        assert lab.fumehood("prune", "--older-than", "1d").status == 0
        assert (lab.fumehood("redo", "last", "--dry-run").status, tree(lab.root)) == (0, before)
        assert (lab.fumehood("redo", "last", **lab.as_user()).status, tree(lab.root)) == (0, after)
    assert lab.fumehood("redo", "last").stdout == "nothing to redo\n"


def test_redo_takes_back_several_undos_and_spares_what_changed_since(lab):
    lab.run("echo agent | tee one two three", "--snapshot")
    assert lab.fumehood("undo", "last", "one").status == lab.fumehood("undo", "last").status == 0
    lab.file("app/three", "mine\n")
    assert skipped(lab, "redo", "last") == {"three": "it has changed since"}
    assert [(lab.root / name).read_text() for name in ("one", "two", "three")] == [
        "agent\n",
        "agent\n",
        "mine\n",
    ]


def test_what_cannot_be_saved_is_not_removed(lab):
    with filesystem(lab, "tmpfs") as place:
        lab.environment["FUMEHOOD_STATE_DIR"] = str(place / "state")
        lab.call("mount", "-o", "remount,size=300M", place)
        lab.run("truncate -s 65M large; echo x > small", "--snapshot")
        assert "could not be saved first" in skipped(lab, "undo", "last")["large"]
    assert os.listdir(lab.root) == ["large"]


@pytest.mark.parametrize(
    ("existing", "work", "holder"),
    [
        (["a"], "open('b', 'a').write('more')", "b"),
        (["a", "b"], "open('b', 'a').write('more')", "b"),
        (["a"], "os.rename('b', 'c')", "c"),
        (["a"], "os.chmod('b', 0o600)", "b"),
    ],
)
def test_a_file_that_the_user_moved_meanwhile_stays(lab, existing, work, holder):
    for name in existing:
        lab.file(f"app/{name}", f"content of {name}\n")
    with agent_in(lab, "--snapshot") as agent:
        assert agent.one("put('made')") == "ok"
        (lab.root / "a").rename(lab.root / "b")
        assert agent.one(work) == "ok"
    assert "another program put it there" in skipped(lab, "undo", "last")[holder]
    assert os.listdir(lab.root) == [holder]
    assert (lab.root / holder).read_text().startswith("content of a\n")


def test_what_no_snapshot_can_take_back_is_listed(lab):
    lab.file("app/tagged")
    with agent_in(lab, "--snapshot") as agent:
        assert agent.one("os.setxattr('tagged', 'user.note', b'x')") == "ok"
        lab.file("app/later")
        assert agent.one("os.unlink('later')") == "ok"
    assert skipped(lab, "undo", "last").keys() == {"tagged", "later"}


def test_where_events_were_lost_the_disk_decides(lab):
    for number in range(300):
        lab.file(f"app/old/{number}", f"old {number}")
    before = tree(lab.root)
    with agent_in(lab, "--snapshot", env={"FUMEHOOD_RING_KIB": "4"}) as agent:
        assert agent.one("pass") == "ok"
        os.kill(supervisor := Held.only(lab).supervisor, signal.SIGSTOP)
        outcome = agent.one("for n in range(300): os.rename(f'old/{n}', str(n)); put(f'old/new-{n}')")
        os.kill(supervisor, signal.SIGCONT)
    assert (outcome, agent.run.receipt["complete"]) == ("ok", False)
    after = tree(lab.root)
    left = skipped(lab, "undo", "last")
    assert {path for path, _ in tree(lab.root).items() ^ before.items()} == left.keys()
    assert "does not say who changed it" in left["old/299"]
    assert (skipped(lab, "undo", "last", "."), tree(lab.root)) == ({}, before)
    assert (skipped(lab, "redo", "last"), tree(lab.root)) == ({}, after)


def test_last_is_refused_in_another_workspace_and_here_finds_its_own(lab):
    first = lab.run("touch made", "--snapshot").receipt["session"]
    other = lab.run("touch made", "--snapshot", "--root", lab.outside, cwd=lab.outside).receipt["session"]
    for command in ("undo", "redo"):
        run = lab.fumehood(command, "last")
        assert (run.status, f"{command} here" in run.stderr, f"{command} {other}" in run.stderr) == (
            2,
            True,
            True,
        )
    assert (lab.outside / "made").exists()
    assert lab.json("show", "here", cwd=lab.folder("app/sub"))["session"] == first
    assert "holds the current folder" in lab.fumehood("show", "here", cwd=lab.home).stderr
    assert lab.fumehood("undo", "here").status == lab.fumehood("undo", other).status == 0
    assert (os.listdir(lab.root), os.listdir(lab.outside)) == (["sub"], [])
    named = lab.run("true", "--name", "here", "--root", lab.outside).receipt["session"]
    assert lab.json("inspect", "here")["session"] == named


def restored_by_a_second_session(lab, file, in_between, *flags):
    time.sleep(0.05)
    lab.run("true", "--snapshot", *flags)
    in_between()
    lab.run(["rm", file], "--snapshot", *flags)
    assert lab.fumehood("undo", "last", cwd=file.parent).status == 0
    return file.read_text()


def test_a_snapshot_sees_a_store_through_a_mapping_that_moved_no_time(lab):
    with (file := lab.file("app/db", "aaaa")).open("r+b") as opened:
        mapping = mmap.mmap(opened.fileno(), 0)
    mapping[:] = b"bbbb"
    assert (
        restored_by_a_second_session(lab, file, lambda: (mapping.write(b"cccc"), mapping.close())) == "cccc"
    )


def test_so_too_on_tmpfs_where_a_new_mapping_moves_none(lab):
    def store():
        with file.open("r+b") as opened, mmap.mmap(opened.fileno(), 0) as mapping:
            mapping[:] = mapping[:].upper()

    with filesystem(lab, "tmpfs") as place:
        file = lab.file(place / "app/db", "aaaa")
        assert restored_by_a_second_session(lab, file, store, "--root", file.parent) == "AAAA"


@pytest.mark.parametrize("damage", ["", "precioux"])
def test_a_damaged_copy_is_made_again(lab, damage):
    def spoil():
        (copy,) = lab.state.glob("snapshots/*/objects/*/*")
        copy.write_text(damage)

    assert restored_by_a_second_session(lab, lab.file("app/file", "precious"), spoil) == "precious"


def test_sessions_leave_one_index_between_them(lab):
    for number in range(4):
        lab.run(f"echo {number} > file", "--snapshot")
    assert len(list(lab.state.glob("snapshots/*/indexes/*"))) == 1
    assert len(list(lab.state.glob("snapshots/*/objects/*/*"))) == 4


@pytest.mark.parametrize(
    "script",
    [
        "exec 3>>a; rm a; echo new >&3",
        "chmod -R go-rwx .",
        "mv src lib; echo x > lib/assets/f",
        "mv src lib; chmod 0 lib",
    ],
)
def test_nothing_of_the_session_stays(lab, script):
    os.link(lab.file("app/a"), lab.root / "b")
    lab.folder("app/src/assets")
    before = tree(lab.top / "app"), lab.root.stat().st_mode
    assert lab.run(script, "--snapshot").status == 0
    assert (skipped(lab, "undo", "last"), (tree(lab.root), lab.root.stat().st_mode)) == ({}, before)
