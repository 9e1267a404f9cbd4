"""With hidden and read-only files, git works, or Fumehood says what will not and why."""

import pytest

from tests.policy.hint_following import as_user, hints_of, run_each

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]

_CONFIG = '[user]\nname = a\nemail = a@b\n[init]\ndefaultBranch = main\n[protocol "file"]\nallow = always\n'
_WORKING_DAY = {
    "status": 'test -z "$(git status --porcelain 2>&1)"',
    "add": "echo 1 > new; echo > draft.mine; git add .; git add -A; git commit -qm new",
    "commit -a": "echo 2 >> new; git commit -qam more",
    "stash -u": "echo > loose; git stash -u; test ! -e loose; git stash pop",
    "clean": "git clean -fd; test ! -e loose",
    "checkout": "git checkout -b side HEAD~; echo > other; git add .; git commit -qm side; git checkout main",
    "merge": "git merge --no-edit side",
    "reset": "git reset --hard HEAD~",
    "rebase": "git rebase side",
    "worktree": "git worktree add $TMPDIR/tree side; git worktree remove $TMPDIR/tree",
    "in a submodule": "cd module; echo > new; git add .; git commit -qm new",
    "submodule": "git submodule update --init",
    "gc": "git gc -q",
    "with other settings": "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=a.b GIT_CONFIG_VALUE_0=c git -c d.e=f add .",
    "elsewhere nothing is ignored": "cd $TMPDIR; git init -q r; cd r; echo > .env; git add .env",
}
_HIDDEN = (".env", "deep/er/.env", "module/.env", "a [b]*! /.env", "keys/one")


def commit(lab, *names):
    lab.file("home/.gitconfig", _CONFIG)
    for name in names:
        lab.file(f"app/{name}")
    as_user(lab, "git init -q; git add .; git commit -qm first")


@pytest.mark.user("nobody", "member")
def test_git_passes_over_hidden_files_that_it_neither_tracks_nor_ignores(lab):
    commit(lab, "readme")
    as_user(lab, "git clone -q . ../app-old; git submodule -q add ../app-old module; git commit -qm module")
    lab.file("home/.gitconfig", _CONFIG + "[include]\npath = more.config\n")
    lab.file("home/more.config", '[Core]\n\texcludesFile = "~/my ignores" # a comment\n')
    lab.file("home/my ignores", "*.mine")
    hidden = [lab.file(f"app/{name}", "secret\n") for name in _HIDDEN]
    settings = [lab.root / ".git/info/exclude", lab.root / ".git/config", *lab.home.iterdir()]
    before = [each.read_text() for each in settings]

    run, succeeded = run_each(lab, _WORKING_DAY, "--preset", "secrets", "--deny-read", "keys")
    assert succeeded == set(_WORKING_DAY), run.stderr
    assert run.denials == set() and not any(gap.startswith("hidden") for gap in run.gaps)
    assert {each.read_text() for each in hidden} == {"secret\n"}
    assert [each.read_text() for each in settings] == before
    assert as_user(lab, "git ls-files").split() == [".gitmodules", "module", "new", "other", "readme"]


def test_no_hidden_file_is_copied_into_the_session_as_a_list_of_ignores(lab):
    commit(lab, "readme")
    key = lab.file("app/.env", "secret\n")
    (lab.folder("home/.config/git") / "ignore").symlink_to(key)
    run = lab.run("git add . && grep -rh '' $TMPDIR", "--preset", "secrets")
    assert run.status == 0 and "/.env" in run.stdout and "secret" not in run.stdout


def test_the_start_names_each_file_that_git_will_fail_on(lab):
    commit(lab, "tracked/.env", "locked/file", "free")
    as_user(
        lab, "git checkout -qb side; echo 2 | tee free > locked/file; git commit -qam 2; git checkout -q -"
    )
    lab.file("app/.gitignore", "!/.env\n")
    lab.file("app/.env")
    run = lab.run("git checkout side; git add .env", "--preset", "secrets", "--deny-write", "locked")
    assert run.status != 0 and (lab.root / "locked/file").read_text() == "original\n"
    gaps = {each["code"]: each["text"] for each in run.receipt["gaps"]}
    named = {
        "hidden-but-tracked": "tracked/.env",
        "hidden-not-ignored": ".env",
        "locked-but-tracked": "locked",
    }
    for code, name in named.items():
        assert f"{lab.root}/{name}:" in gaps[code] and f"fumehood: {gaps[code]}" in run.stderr
    assert any(hint.endswith("check `git status`") for hint in hints_of(run))


def test_the_start_says_when_a_glob_matches_gits_own_files(lab):
    commit(lab, "readme")
    as_user(lab, "git branch fix-token")
    for rule, named in (("--deny-read=**/*token*", "/fix-token"), ("--deny-write=**/*.lock", "/index.lock")):
        assert f"{named}, so git may fail" in lab.run("true", rule).stderr
    assert "covers-git" not in lab.run("true", "--preset", "claude", "--deny-write", "**/yarn.lock").gaps


def test_git_lfs_works_once_its_hooks_are_installed_as_the_start_says(lab):
    commit(lab, "readme")
    as_user(lab, "git lfs install --skip-repo; git init -q --bare ../app-old")
    lab.file("app/.gitattributes", "*.bin filter=lfs diff=lfs merge=lfs -text\n")
    flags = ("--preset", "codex", "--allow-write", lab.outside)
    run = lab.run("echo large > a.bin; git add . && git commit -qm large", *flags)
    assert run.status == 0 and "lfs-hooks" in run.gaps and "run `git lfs update` outside" in run.stderr
    assert all("run `git lfs update` outside" in hint for hint in hints_of(run)) and run.denials

    as_user(lab, "git lfs update")
    run = lab.run(
        f"echo more > b.bin; git add . && git commit -qm b && git push file://{lab.outside} main", *flags
    )
    assert (run.status, run.denials) == (0, set()) and "lfs-hooks" not in run.gaps
    assert len([*(lab.outside / "lfs/objects").glob("*/*/*")]) == 2
