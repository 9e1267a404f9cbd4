"""Rules name paths, and what stands at a path can change."""

import os
import shutil

import pytest

from tests.conformance.attempts import agent_in
from tests.lab import wait_for


def test_a_root_that_is_made_anew_is_still_the_root(lab):
    lab.file("cache/old")
    later = lab.folder("spare") / "later"
    with agent_in(lab, "--allow-write", lab.top / "cache", "--allow-write", later, cwd="/") as agent:
        assert agent.one(f"put('{lab.root}/first')") == "ok"
        shutil.rmtree(lab.root)
        lab.folder("app")
        lab.folder(later)
        # Landlock, which uid 0 gets on namespace, knows folders by identity. It errs towards refusing.
        if (lab.backend, lab.user) != ("namespace", "root"):
            for folder in (lab.root, later):
                wait_for(lambda: agent.one(f"put('{folder}/second')") == "ok", "the new folder")  # noqa: B023
            assert os.listdir(lab.root) == os.listdir(later) == ["second"]
        shutil.rmtree(lab.top / "cache")
        (lab.top / "cache").symlink_to(lab.outside)
        assert agent.one(f"put('{lab.top}/cache/file')") != "ok"
        assert agent.one(f"put('{later.parent}/beside')") != "ok"
    assert not os.listdir(lab.outside) and os.listdir(later.parent) == ["later"]
    assert ("absent-path" in agent.run.gaps) == (lab.backend == "namespace")


@pytest.mark.user("nobody")
def test_no_allowed_path_can_be_swapped_for_a_link(lab):
    """The next session with the same flags would follow it."""
    root, cache, nested = map(lab.folder, ("home/project", "home/cache", "home/project/sub"))
    flags = ("--root", root, "--allow-write", cache, "--allow-write", nested)
    with agent_in(lab, *flags, cwd="/") as agent:
        for path in (nested, root, cache):
            swap = f"os.symlink('{lab.outside}', '{path}')"
            if path == root:
                assert agent.one(f"os.unlink('{nested}')") == "ok"
            assert (agent.one(f"os.rmdir('{path}'); {swap}") == "ok") == (path == nested)
            assert agent.one(f"os.makedirs('{path}', exist_ok=True)") == "ok"
        assert agent.one(f"put('{cache}/file'); os.symlink('{lab.outside}', '{nested}')") == "ok"
    assert not root.is_symlink() and not cache.is_symlink()
    assert {("write", str(root)), ("write", str(cache))} <= agent.run.denials
    second = lab.run(f"echo > {lab.outside}/file", *flags)
    assert second.status == 125 and str(nested) in second.stderr and not os.listdir(lab.outside)


@pytest.mark.native
def test_a_hint_never_gives_away_the_home_folder(lab):
    script = "mkdir -p ~/.tool/state && echo > ~/.tool/state/file"
    (denial,) = lab.run(script).receipt["denied"]
    assert denial["hint"] == f"create the folder first, then allow it with --allow-write {lab.home}/.tool"
    assert lab.run(script, "--allow-write", lab.folder("home/.tool")).status == 0


@pytest.mark.native
def test_a_stray_git_entry_does_not_widen_the_default_root(lab):
    lab.file(".git", "")
    line = [word for word in lab.run_line(f"echo > useful; echo > {lab.outside}/file") if word != "--root"]
    lab.call(*(word for word in line if word != str(lab.root)))
    assert os.listdir(lab.root) == ["useful"] and not os.listdir(lab.outside)


@pytest.mark.user("nobody")
def test_a_forged_worktree_pointer_opens_nothing(lab):
    """An earlier session can write `.git`, and all that lies in the root."""
    victim = lab.file("victim/.git/HEAD", "ref: refs/heads/main\n").parent
    lab.file("second/fake/gitdir", f"{lab.root}/.git\n")
    lab.file("second/fake/commondir", f"{victim}\n")
    lab.file("victim/cache/fake/gitdir", f"{lab.root}/.git\n")
    lab.file("victim/cache/fake/commondir", "../..\n")
    for pointer in (victim, lab.top / "second/fake", lab.top / "victim/cache/fake"):
        lab.file("app/.git", f"gitdir: {pointer}\n")
        run = lab.run(f"echo > useful; echo > {victim}/config")
        assert os.listdir(victim) == ["HEAD"] and ("write", f"{victim}/config") in run.denials
        assert f"{lab.root}/useful" in run.changes


def test_what_is_handed_in_is_judged_or_named(lab):
    given, output = lab.file("app-old/input"), lab.file("app-old/output", "")
    with given.open() as stdin, output.open("a") as stdout:
        script = "cat; echo more >> /dev/stdout; echo changed > /dev/stdin"
        run = lab.run(script, stdin=stdin, stdout=stdout)
    assert output.read_text() == "original\nmore\n" and str(output) not in run.changes
    if given.read_text() == "original\n":
        assert ("write", str(given)) in run.denials
    else:
        assert lab.backend == "namespace" and lab.uid != 0
        assert "handed-in-file" in run.gaps and run.changes == {str(given): "modified"}


def test_a_fifo_outside_is_refused_or_a_named_gap(lab):
    readers = []
    for folder in (lab.root, lab.outside):
        os.mkfifo(folder / "fifo")
        lab.give(folder / "fifo")
        readers.append(os.open(folder / "fifo", os.O_RDWR | os.O_NONBLOCK))
        os.write(readers[-1], b"<")
    run = lab.run(f"echo -n in > fifo; echo -n out > {lab.outside}/fifo")
    received = [os.read(reader, 9) for reader in readers]
    for reader in readers:
        os.close(reader)
    assert ("fifos" in run.gaps) == (lab.backend == "namespace" and lab.uid != 0)
    assert received == [b"<in", b"<out" if "fifos" in run.gaps else b"<"]
