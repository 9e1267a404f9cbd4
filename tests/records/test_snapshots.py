"""--snapshot, `diff` and `undo`, judged by the disk and by git."""

import json
import os
import random
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests import machine
from tests.lab import PYTHON
from tests.records.trees import tree

pytestmark = pytest.mark.user("nobody")
GIT = "git -c user.name=t -c user.email=t@example.org"


def applied(lab, first, patch, *flags):
    """What `git apply` makes of a copy of the first tree."""
    arguments = ["git", "apply", "--whitespace=nowarn", *flags]
    done = subprocess.run(arguments, cwd=first, input=patch, capture_output=True, env=lab.environment)
    assert done.returncode == 0, done.stderr
    return tree(first, modes=False, folders=False)


def patch_of(lab, *words):
    done = subprocess.run(
        [machine.FUMEHOOD, "diff", *words], capture_output=True, env=lab.environment, cwd="/"
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def copy_of(lab):
    return shutil.copytree(lab.root, lab.top / "first", symlinks=True)


def test_random_operations_come_out_as_a_patch_and_are_undone_exactly(lab):
    seeds = 6 if machine.GUEST else 120
    for seed in range(seeds):
        rng = random.Random(seed)
        for name in ("a/a", "a/b/a", "a/b/c", "b", "c/\udcff", "é\n"):
            lines = b"".join(b"%d\n" % rng.randrange(9) for _ in range(40))
            lab.file(f"app/{seed}/{name}", rng.choice([rng.randbytes(16) + b"\0", lines, lines.strip()]))
        os.link(lab.root / f"{seed}/b", lab.root / f"{seed}/a/b/b")
        (lab.root / f"{seed}/d d").symlink_to("a")
    before, first = tree(lab.root), copy_of(lab)
    script = lab.file(
        "churn.py", (Path(__file__).parents[1] / "conformance/random_operations.py").read_text()
    )
    assert lab.run([*PYTHON, script, lab.root, 150], "--snapshot").status == 0
    after = tree(lab.root)
    assert len(before.items() ^ after.items()) > 3 * seeds

    assert applied(lab, first, patch_of(lab, "last")) == tree(lab.root, modes=False, folders=False)
    plan = lab.json("undo", "last", "--dry-run", **lab.as_user())
    assert tree(lab.root) == after
    assert lab.json("undo", "last", **lab.as_user())["paths"] == plan["paths"]
    assert tree(lab.root) == before
    assert lab.fumehood("undo", "last").stdout == "nothing to undo\n"


@pytest.mark.native
def test_a_patch_holds_each_kind_of_change_as_it_stood_at_the_end(lab):
    for name in (
        "text",
        "mode",
        "moved",
        "edited and moved",
        "gone",
        "becomes-link",
        "same",
        "becomes-folder",
    ):
        lab.file(f"app/{name}", "".join(f"{name} {number}\r\n" for number in range(30)))
    lab.file("app/binary", b"\0\1\2")
    first = copy_of(lab)
    script = """sed -i 's/ 7/ seven/; s/ 25/ é/' text 'edited and moved'; chmod +x mode; mv moved elsewhere
        mv 'edited and moved' '"quoted"'; rm gone; ln -sf text becomes-link; printf '\\377' >> binary
        touch empty; cp same copy; echo x > same; mv copy same
        rm becomes-folder; mkdir becomes-folder; touch becomes-folder/x; git init -q"""
    run = lab.run(script, "--snapshot")
    assert f"{lab.root}/same" not in run.changes
    shutil.rmtree(lab.root / ".git")
    at_the_end = tree(lab.root, modes=False, folders=False)
    (lab.root / "text").write_text("changed since\n")
    patch, original = patch_of(lab, "last"), tree(first, modes=False, folders=False)
    assert b"rename from moved\nrename to elsewhere\n" in patch
    assert patch.count(b"\n@@ -") < 12
    assert applied(lab, first, patch) == at_the_end
    assert applied(lab, first, patch, "--reverse") == original
    assert patch_of(lab, "last", "mode") == b"diff --git a/mode b/mode\nold mode 100644\nnew mode 100755\n"


@pytest.mark.native
def test_with_several_roots_a_patch_is_for_one(lab):
    lab.file("app/a")
    lab.run("mv a ../app-old/b", "--snapshot", "--root", lab.root, "--root", lab.outside)
    assert "Give --root one of" in lab.fumehood("diff", "last").stderr
    assert b"deleted file mode" in patch_of(lab, "last", "--root", lab.root)
    assert b"+++ b/b\n@@ -0,0 +1,1 @@\n+original\n" in patch_of(lab, "last", "--root", lab.outside)


@pytest.mark.native
def test_undo_skips_what_changed_since_and_follows_no_link(lab):
    for name in ("app/edited", "app/plain", "app/sub/file", "app/later/file", "app/linked", "app-old/file"):
        lab.file(name)
    os.link(lab.root / "linked", lab.outside / "twin")
    script = """for f in edited plain later/file linked; do echo agent > $f; done
        rm -r sub; ln -s ../app-old sub
        mkdir -p new/locked; touch new/locked/x new/y; chmod 555 new/locked"""
    lab.run(script, "--snapshot")
    (lab.root / "edited").write_text("mine\n")
    lab.file("app/new/mine")
    (lab.root / "later").rename(lab.outside / "later")
    (lab.root / "later").symlink_to(lab.outside / "later")
    outside = tree(lab.outside)

    assert lab.fumehood("undo", "last", "plain").stdout.endswith("plain\nrestored 1\n")
    run = lab.fumehood("undo", "last", "--json")
    skipped = {each["path"] for each in json.loads(run.stdout)["paths"] if each["action"] == "skipped"}
    assert (run.status, skipped) == (1, {f"{lab.root}/{name}" for name in ("edited", "later/file", "new")})
    assert tree(lab.outside) == outside
    assert (lab.root / "edited").read_text() == "mine\n"
    assert os.listdir(lab.root / "new") == ["mine"]
    for name in ("plain", "sub/file", "linked"):
        assert ((lab.root / name).read_text(), (lab.root / name).stat().st_uid) == ("original\n", lab.uid)


CRASHING = """
import os, sys
from fumehood.cli.main import main
left = int(sys.argv.pop(1))
def count(event, _):
    global left
    if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod", "os.symlink"):
        if (left := left - 1) < 0:
            os._exit(99)
import fumehood.cli.commands.undo, fumehood.cli.commands.redo
sys.dont_write_bytecode = True
sys.addaudithook(count)
sys.exit(main())
"""


@pytest.mark.native
@pytest.mark.parametrize("stride", [3, pytest.param(1, marks=pytest.mark.long)])
def test_an_undo_or_a_redo_that_is_killed_at_any_step_can_be_run_again(lab, stride):
    for name in ("app/file", "app/folder/inner/file", "app/flat", "app/kept/file"):
        lab.file(name)
    (lab.root / "folder").chmod(0o2755)
    (lab.root / "folder/inner").chmod(0o750)
    lab.file("app/ro/a").parent.chmod(0o555)
    before = tree(lab.root)
    script = """echo x > file; echo b > ro/a; rm -r folder flat; touch folder; echo x > kept/file
        chmod 500 kept; mkdir -p flat/in; touch flat/in/x; chmod 0 flat/in"""
    lab.run(script, "--snapshot")
    after, python = tree(lab.root), os.path.join(os.path.dirname(machine.FUMEHOOD), "python")
    for steps in range(0, 200, stride):
        statuses = set()
        for command, expected in (("undo", before), ("redo", after)):
            statuses.add(lab.call(python, "-B", "-c", CRASHING, steps, command, "last").status)
            again = lab.fumehood(command, "last")
            assert (again.status, tree(lab.root)) == (0, expected), (steps, command, again.stdout)
        if statuses == {0}:
            break
    assert 10 < steps < 198


@pytest.mark.native
def test_a_repository_goes_back_whole_or_not_at_all(lab):
    def git(script):
        done = lab.call("sh", "-c", script.replace("git ", f"{GIT} "), **lab.as_user())
        assert done.status == 0, done.stderr
        return done.stdout

    lab.file("app/file")
    git("git init -q && git add . && git commit -qm first")
    work = f"echo x >> file; touch new .git/hooks/pre-push; git add .; {GIT} commit -qm agent"
    lab.run(work, "--snapshot")
    git("touch file && git status")
    assert lab.fumehood("undo", "last").status == 0
    assert git("git log --format=%s && git status --short && git fsck") == "first\n"

    lab.run(work, "--snapshot")
    git("git checkout -qb mine && git commit -q --allow-empty -m mine")
    assert "git has worked there since" in lab.fumehood("undo", "last").stdout
    assert git("git log --format=%s && git fsck") == "mine\nagent\nfirst\n"
    assert not (lab.root / ".git/hooks/pre-push").exists()


@pytest.mark.native
def test_what_is_left_out_is_named_and_never_lost(lab):
    os.truncate(large := lab.file("app/large"), 65 << 20)
    lab.file("app/.env", "hush")
    run = lab.run("mv large renamed; truncate -s 65M made", "--snapshot", "--deny-read", ".env")
    assert run.receipt["snapshot"]["left_out"] == [{"path": str(large), "reason": "larger than 64 MiB"}]
    assert "snapshot-partial" in run.gaps
    assert not any(b"hush" in file.read_bytes() for file in lab.state.rglob("*") if file.is_file())
    shown = lab.fumehood("diff", "last")
    assert (shown.status, shown.stdout) == (2, "")
    assert "made: larger than 64 MiB" in shown.stderr
    assert lab.fumehood("undo", "last").status == 1
    assert sorted(os.listdir(lab.root)) == [".env", "renamed"]
    assert lab.fumehood("redo", "last").status == 0
    assert (lab.root / "made").stat().st_size == 65 << 20


@pytest.mark.native
def test_the_store_is_shared_private_and_cleaned_with_its_records(lab):
    def contents():
        return {file.read_bytes() for file in lab.state.glob("snapshots/*/objects/*/*")}

    for number in range(300):
        lab.file(f"app/{number}", f"content {number}")
    assert "taking a snapshot of 300 files" in lab.run("echo one > 0", "--snapshot").stderr
    first = lab.json("show", "last")["session"]
    second = lab.run(f"echo two > 0; cat {lab.state}/snapshots/*/objects/*/*", "--snapshot")
    assert "taking a snapshot" not in second.stderr
    assert second.stdout == ""
    assert lab.call("ls", lab.state / f"snapshots/{lab.uid}", user=lab.uid - 1).status != 0
    assert {b"content 0", b"one\n", b"two\n"} <= contents()
    lab.fumehood("rm", first)
    assert contents() & {b"content 0", b"one\n", b"content 1"} == {b"one\n", b"content 1"}
    assert b"-one\n+two\n" in patch_of(lab, "last")

    patterns = ("snapshots/*/objects/*/*", "snapshots/*/indexes/*", "sessions/*/*")
    size = sum(file.stat().st_size for pattern in patterns for file in lab.state.glob(pattern))
    assert f"fumehood_state_bytes {size}.0" in lab.fumehood("metrics").stdout
    assert [each["bytes"] for each in lab.json("prune", "--max-size", str(size - 1))["pruned"]] == [size]
    assert not any(file.is_file() for file in lab.state.glob("snapshots/**/*"))


@pytest.mark.native
def test_a_bundle_carries_what_diff_needs_but_no_secret(lab):
    for name, content in (("code", "old\n"), (".env", "A=hush-1\n"), ("untouched", "private\n")):
        lab.file(f"app/{name}", content)
    script = """echo new > code; tr a-z A-Z < untouched > keys.pem; cp .env copy; tr 1 2 < copy > .env
        printf -- '-----BEGIN RSA %s KEY-----\\n' PRIVATE > deploy"""
    lab.run(script, "--snapshot")
    exported = lab.fumehood("export", "last", "-o", bundle := lab.top / "bundle.zip")
    with zipfile.ZipFile(bundle) as archive:
        everything = b"".join(map(archive.read, archive.namelist()))
        named = {each["path"] for each in json.loads(archive.read("manifest.json"))["content_left_out"]}
    assert not any(text in everything for text in (b"hush", b"private\n", b"PRIVATE\n", b"RSA PRIVATE"))
    assert named == {f"{lab.root}/{name}" for name in (".env", "copy", "deploy", "keys.pem")}
    assert f"left out the content of {lab.root}/.env" in exported.stderr
    assert b"+A=hush-2" in patch_of(lab, "last")
    lab.fumehood("rm", "last")
    assert lab.fumehood("verify", bundle).status == 0
    assert b"-old\n+new\n" in patch_of(lab, bundle, "code")
    assert "secret-shaped" in lab.fumehood("diff", bundle).stderr


@pytest.mark.native
@pytest.mark.parametrize(
    ("flags", "cause"), [((), "without --snapshot"), (("--snapshot", "--keep"), "still kept")]
)
def test_without_a_settled_snapshot_nothing_is_done(lab, flags, cause):
    lab.run("touch made", *flags)
    for command in ("undo",) if flags else ("diff", "undo"):
        run = lab.fumehood(command, "last")
        assert (run.status, cause in run.stderr) == (2, True)
    assert (lab.root / "made").exists()
