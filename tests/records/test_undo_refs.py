"""`undo` takes back the refs that a session changed, and none that others changed since."""

import zipfile

import pytest

from tests.conformance.attempts import agent_in
from tests.records.git import history, person, session
from tests.records.trees import tree

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]
MAIN = "git -C ../app-old"


@pytest.fixture
def worktree(lab):
    """The root, on the branch `work` of a repository outside it."""
    person(
        lab,
        f"""cd ../app-old; git init -qb main; echo 1 > a; git add .; git commit -qm first
        git branch old; git tag -am v v0; git pack-refs --all; git worktree add -qb work {lab.root}""",
    )


def refs(lab):
    lines = person(lab, "git fsck --no-dangling >&2; git for-each-ref --format='%(refname:short) %(subject)'")
    return dict(map(str.split, lines.splitlines()))


def test_a_commit_in_a_worktree_goes_back_and_returns(lab, worktree):
    before = tree(lab.root), tree(lab.outside)
    session(lab, "echo 2 > a; git commit -qam agent")
    after = tree(lab.root), tree(lab.outside)
    assert lab.fumehood("diff", "last").stdout.count("diff --git") == 1
    lab.fumehood("export", "last", "-o", bundle := lab.top / "bundle.zip")
    assert sum(name.startswith("content/") for name in zipfile.ZipFile(bundle).namelist()) == 2
    assert (lab.fumehood("undo", "last").status, (tree(lab.root), tree(lab.outside))) == (0, before)
    assert (lab.fumehood("redo", "last").status, (tree(lab.root), tree(lab.outside))) == (0, after)


@pytest.mark.parametrize("upkeep", ["true", f"{MAIN} gc -q"])
def test_others_work_in_the_same_repository_stays(lab, worktree, upkeep):
    session(
        lab,
        """echo 2 > a; git commit -qam agent; git branch -qD old; git tag -am v v1; git branch shared
        git checkout -qb topic/x; git commit -q --allow-empty -m more""",
    )
    person(lab, f"{MAIN} commit -q --allow-empty -m mine; {MAIN} branch -f shared main; {upkeep}")
    after = refs(lab)
    run = lab.fumehood("undo", "last")
    assert refs(lab) == {"main": "mine", "old": "first", "shared": "mine", "v0": "v", "work": "first"}
    assert person(lab, "git status --short --branch") == "## work\n"
    left = [line for line in run.stdout.splitlines() if line.startswith("skipped")]
    assert (run.status, left) == (1, [f"skipped {lab.outside}/.git/refs/heads/shared: it has changed since"])
    assert (lab.fumehood("redo", "last").status, refs(lab)) == (0, after)
    assert person(lab, "git status --short --branch") == "## topic/x\n"


def test_objects_that_stay_outside_the_roots_do_not_count(lab, worktree):
    session(lab, "echo 2 > a; git commit -qam agent")
    person(lab, f"{MAIN} merge -q work")
    run = lab.fumehood("undo", "last")
    assert (run.status, history(lab), history(lab, "../app-old")) == (0, ["first"], ["agent", "first"]), (
        run.stdout
    )
    assert person(lab, "git status --short") == ""


@pytest.mark.parametrize(
    ("later", "branch", "subject"),
    [("git commit -q --allow-empty -m mine", "work", "mine"), (f"{MAIN} checkout -q side", "side", "agent")],
)
def test_a_branch_that_someone_uses_stays(lab, worktree, later, branch, subject):
    session(lab, "echo 2 > a; git commit -qam agent; git branch side")
    person(lab, later)
    assert lab.fumehood("undo", "last").status == 1
    assert refs(lab)[branch] == subject
    assert person(lab, f"git diff --cached; {MAIN} diff --cached") == ""


def test_so_does_one_that_someone_moved_on_while_the_session_ran(lab, worktree):
    with agent_in(lab, "--snapshot") as agent:
        commit = "git -c user.name=t -c user.email=t@example.org commit -q --allow-empty -m agent"
        assert agent.one(f"assert os.system({commit!r}) == 0") == "ok"
        person(lab, "git commit -q --allow-empty -m mine")
    assert "someone else made" in lab.fumehood("undo", "last").stdout
    assert history(lab) == ["mine", "agent", "first"]


def test_a_local_clone_is_not_taken_for_work(lab):
    person(lab, "git init -qb main; echo 1 > a; git add .; git commit -qm first")
    before = tree(lab.root)
    session(lab, "echo 2 > a; git commit -qam agent")
    person(lab, "git clone -q . ../app-old")
    assert (lab.fumehood("undo", "last").status, tree(lab.root)) == (0, before)
    assert history(lab, "../app-old") == ["agent", "first"]


def test_a_worktree_inside_its_bare_repository_is_no_part_of_it(lab):
    person(
        lab,
        """git init -qb main; echo 1 > a; git add .; git commit -qm first; cd ../app-old
        git clone -q --bare ../app .; git worktree add -q one; git worktree add -q two; echo hush > two/b""",
    )
    script = "echo 2 > a; git -c user.name=t -c user.email=t@example.org commit -qam agent"
    assert lab.run(script, "--snapshot", "--root", root := lab.outside / "one", cwd=root).status == 0
    assert not any(b"hush" in file.read_bytes() for file in lab.state.glob("snapshots/*/objects/*/*"))
    person(lab, "cd ../app-old/two; git commit -q --allow-empty -m mine")
    assert lab.fumehood("undo", "here", cwd=root).status == 0
    assert ((root / "a").read_text(), history(lab, root)) == ("1\n", ["first"])


def test_redo_brings_back_the_objects_that_git_has_pruned(lab, worktree):
    session(lab, "echo 2 > a; git commit -qam agent")
    person(lab, f"{MAIN} commit -q --allow-empty -m mine")
    assert lab.fumehood("undo", "last").status == 0
    person(lab, "git gc -q --prune=now")
    assert (lab.fumehood("redo", "last").status, history(lab)) == (0, ["agent", "first"])
    assert person(lab, "git status --short") == ""


def test_no_ref_comes_back_without_its_commit(lab, worktree):
    person(lab, "git branch -f old $(git commit-tree -m lost HEAD^{tree})")
    session(lab, "git branch -qD old")
    person(lab, "git reflog expire --expire=now --all; git gc -q --prune=now")
    run = lab.fumehood("undo", "last")
    assert (run.status, "old" in refs(lab)) == (1, False) and "git has removed what it led to" in run.stdout


def test_two_sessions_are_undone_and_redone_in_turn(lab):
    person(lab, "git init -qb main; echo 1 > a; git add .; git commit -qm first")
    for name in ("second", "third"):
        session(lab, f"echo {name} > a; git commit -qam {name}")
    later, earlier = (each["session"] for each in lab.json("ls"))
    steps = (("undo", later), ("undo", earlier), ("redo", earlier), ("redo", later))
    assert [lab.fumehood(*each).status for each in steps] == [0] * 4
    assert history(lab) == ["third", "second", "first"]


def test_a_dropped_stash_is_named(lab):
    person(lab, "git init -qb main; echo 1 > a; git add .; git commit -qm first; echo 2 > a; git stash -q")
    assert "(git's stash)" in lab.run("git stash drop -q").stderr
