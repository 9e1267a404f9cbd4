"""`undo` destroys no only copy, and leaves no repository broken."""

import os
import random
import subprocess

import pytest

from fumehood.snapshot.repositories import staged_in
from tests.lab import wait_for
from tests.records.git import AS_SOMEONE, history, person, session
from tests.records.trees import tree

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]
LARGE = 65 << 20


def undo(lab, *paths):
    return lab.fumehood("undo", "last", *paths)


@pytest.fixture
def repository(lab):
    person(lab, "git init -qb main; echo 1 > a; echo b > b; git add .; git commit -qm first")


def test_a_repository_whose_old_pack_was_left_out_stays_whole(lab, repository):
    person(
        lab,
        f"""head -c {LARGE} /dev/zero > big; git config core.compression 0
        git config core.bigFileThreshold 1m
        git add big; git commit -qm big; git rm -q big; git commit -qm small; git gc -q""",
    )
    session(lab, "echo 2 > a; git commit -qam x; git gc -q; echo evil > .git/hooks/pre-push")
    assert undo(lab).status == 1
    assert history(lab) == ["x", "small", "big", "first"]
    assert (lab.root / "a").read_text() == "1\n"
    assert not (lab.root / ".git/hooks/pre-push").exists()


@pytest.mark.parametrize(
    ("script", "holder"),
    [
        ("mkdir old; mv db old/db; echo new > db", "old/db"),
        ("mkdir old; gzip -1 < db > old/db.gz; rm db", "old/db.gz"),
        ("gzip -1 < db > old; rm db", "old"),
    ],
)
def test_what_may_hold_a_lost_file_stays_until_it_is_named(lab, script, holder):
    os.truncate(lab.file("app/db"), LARGE)
    if holder == "old":
        lab.file("app/old")
    session(lab, script)
    size = (lab.root / holder).stat().st_size
    for paths in ((), (".",)):
        assert undo(lab, *paths).status == 1
        assert (lab.root / holder).stat().st_size == size
    if holder != "old/db":
        assert undo(lab, holder).status == 0
        assert not (lab.root / holder).exists() or (lab.root / holder).read_text() == "original\n"


def test_a_copy_stays_if_its_content_cannot_go_back(lab):
    lab.file("app/a", "precious\n")
    session(lab, "cp a aside; echo new > a; echo junk > junk")
    (lab.root / "a").write_text("mine\n")
    assert undo(lab).status == 1
    assert sorted(os.listdir(lab.root)) == ["a", "aside"]


def test_a_file_that_was_moved_in_stays_until_it_is_named(lab):
    lab.file("app-old/mine")
    lab.run("mv ../app-old/mine .; echo x > made", "--snapshot", "--allow-write", lab.outside)
    assert (undo(lab).status, os.listdir(lab.root)) == (1, ["mine"])
    assert (undo(lab, "mine").status, os.listdir(lab.root)) == (0, [])


def test_a_commit_made_while_the_session_ran_is_not_broken(lab, repository):
    script = "echo 2 > a; git commit -qam agent; touch ready; until [ -e go ]; do sleep 0.05; done"
    client = lab.start(AS_SOMEONE + script, "--snapshot")
    wait_for((lab.root / "ready").exists, "the session's commit")
    person(lab, "git branch mine $(git commit-tree -p HEAD -m mine HEAD^{tree}); touch go")
    client.communicate()
    assert "git has worked there" in undo(lab).stdout
    assert person(lab, "git fsck; git log --format=%s mine").split() == ["mine", "agent", "first"]


def test_the_sessions_own_rewrites_are_not_taken_for_anothers_work(lab, repository):
    before = tree(lab.root)
    session(
        lab,
        """cp b c; git add c; git checkout -qb side; git commit -qm first; git checkout -q main
        git stash -q; git clone -q . copy; git init -q --bare far.git; git push -q far.git side; git gc -q""",
    )
    run = undo(lab)
    assert (run.status, tree(lab.root)) == (0, before), run.stdout


@pytest.mark.parametrize("part", [".git/objects", ".git/index", ".git/refs"])
def test_a_part_of_a_repository_stands_for_all_of_it(lab, repository, part):
    before = tree(lab.root / ".git")
    session(lab, "echo 2 > a; git commit -qam agent")
    assert undo(lab, part).status == 0
    assert (tree(lab.root / ".git"), (lab.root / "a").read_text()) == (before, "2\n")


def test_a_bare_repository_is_one_too(lab, repository):
    person(lab, "git clone -q --bare --no-hardlinks . far.git")
    session(lab, "git commit -q --allow-empty -m agent; git push -q far.git main")
    person(lab, "git -C far.git branch mine main")
    assert undo(lab).status == 1
    assert person(lab, "cd far.git; git fsck; git log --format=%s mine").split() == ["agent", "first"]


@pytest.mark.parametrize(
    ("work", "later"),
    [
        ("echo 2 > a; git commit -qam agent", "git rm -q --cached b"),
        ("echo 2 | git hash-object -w --stdin", "echo 2 > a; git add a"),
    ],
)
def test_what_was_staged_since_stays_staged(lab, repository, work, later):
    session(lab, work)
    staged = person(lab, f"{later}; git ls-files --stage")
    assert undo(lab).status == 1
    assert person(lab, "git fsck --no-dangling; git ls-files --stage") == staged


def test_a_repository_that_stays_keeps_the_config_it_was_made_with(lab):
    session(lab, "git init -q sub; git -C sub commit -q --allow-empty -m agent")
    assert undo(lab, "sub/.git/config").status == 1
    person(lab, "git -C sub commit -q --allow-empty -m mine")
    assert undo(lab).status == 1
    assert (lab.root / "sub/.git/config").exists()
    assert history(lab, "sub") == ["mine", "agent"]


def test_what_the_session_locked_is_read_and_taken_back(lab):
    for name in ("app/d/a", "app/f", "app/ro/in/a"):
        lab.file(name)
    (lab.root / "ro").chmod(0o555)
    before, untouched = tree(lab.root), (lab.root / "ro").stat().st_ctime_ns
    session(lab, "echo n | tee d/a f ro/in/a; echo k > d/new; chmod 0 d f")
    locked = tree(lab.root)
    assert locked["d"][1] & 0o777 == locked["f"][1] & 0o777 == 0
    assert lab.fumehood("diff", "last").stdout.count("\n+n\n") == 3
    assert (undo(lab, "--dry-run").status, tree(lab.root)) == (0, locked)
    assert (undo(lab).status, tree(lab.root)) == (0, before)
    assert (lab.root / "ro").stat().st_ctime_ns == untouched


def test_undo_warns_of_a_live_session_in_the_same_root_only(lab):
    first = lab.run("touch made", "--snapshot").receipt["session"]
    lab.run("true", "--keep", "--root", lab.outside)
    assert lab.fumehood("undo", first, "--dry-run").stderr == ""
    live = lab.run("true", "--keep").receipt["session"]
    assert f"session {live} is live" in lab.fumehood("undo", first).stderr


@pytest.mark.parametrize("digest", ["sha1", "sha256"])
@pytest.mark.parametrize("version", "234")
def test_an_index_is_read_as_git_reads_it(tmp_path, digest, version):
    def git(*words):
        return subprocess.run(["git", *words], cwd=tmp_path, check=True, capture_output=True).stdout

    rng = random.Random(version)
    for _ in range(30):
        (tmp_path / "".join(rng.choices("aé ", k=rng.choice([1, 3, 8, 120])))).write_bytes(rng.randbytes(2))
    git("init", f"--object-format={digest}")
    git("add", *["--intent-to-add"] * (version == "3"), ".")
    git("update-index", "--index-version", version)
    index = (tmp_path / ".git/index").read_bytes()
    listed = b"".join(
        b"%o %b 0\t%b\0" % (int.from_bytes(mode), object_id.hex().encode(), path)
        for path, mode, object_id, _ in staged_in(index)
    )
    assert listed == git("ls-files", "--stage", "-z")
    assert all(staged_in(index[: rng.randrange(len(index) - 40)]) is None for _ in range(50))
