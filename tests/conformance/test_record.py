"""The receipt against what really happened."""

import base64
import json
import os
import random
import stat
import subprocess
from pathlib import Path

import pytest

from tests.conformance.attempts import agent_in, attempt
from tests.conformance.disk import filesystem
from tests.lab import PYTHON
from tests.machine import GUEST

pytestmark = pytest.mark.user("nobody")


def _exact(change, key):
    encoded = change.get(f"{key}_base64")
    return os.fsdecode(base64.b64decode(encoded)) if encoded else change[key]


def test_changes_are_net_changes(lab):
    names = ("edited", "saved", "moved", "removed", "opened", "mode", "same-mode", "back", "theirs", "mapped")
    for name in (*names, "tree/one", "tree/sub/two", "full/file", "held", "victim", "winner"):
        lab.file(f"app/{name}")
    lab.file("app/locked", mode=0o444)
    lab.folder("app/remade")
    script = {
        "edit": "put('edited')",
        "save": "put('saved.tmp'); os.rename('saved.tmp', 'saved')",
        "move": "os.rename('moved', 'moved-to')",
        "move over": "os.rename('winner', 'victim')",
        "remove": "os.unlink('removed')",
        "create": "os.makedirs('new/sub'); put('new/sub/file'); os.mkdir('empty')",
        "fleeting": "put('fleeting'); os.unlink('fleeting')",
        "open": "os.open('opened', os.O_RDWR); os.open('theirs', os.O_RDWR)",
        "map": "mmap.mmap(os.open('mapped', os.O_RDWR), 0)[0] = 33",
        "mode": "os.chmod('mode', 0o600); os.chmod('same-mode', 0o600); os.chmod('same-mode', 0o644)",
        "there and back": "os.rename('back', 'away'); os.rename('away', 'back')",
        "move folder": "os.rename('tree', 'grove')",
        "write after move": "f = os.open('held', os.O_WRONLY); os.rename('held', 'held-now');"
        "os.write(f, b'x')",
        "remake": "os.rmdir('remade'); os.mkdir('remade', 0o700)",
        "temporary": "put(os.environ['TMPDIR'] + '/x')",
    }
    failing = {
        "locked": "put('locked')",
        "no such attribute": "os.removexattr('opened', 'user.absent')",
        "not empty": "os.rmdir('full')",
        "onto": "os.rename('grove', 'full')",
    }
    with agent_in(lab) as agent:
        assert set(agent.attempt(script).values()) == {"ok"}
        assert "ok" not in agent.attempt(failing).values()
        lab.file("app/theirs", "another program's\n")
        lab.file("app/their-new")
    receipt, strip = agent.run.receipt, len(f"{lab.root}/")
    found = {
        each["path"][strip:]: (each["change"], each.get("old_path", "")[strip:])
        for each in receipt["changed"]
    }
    assert found == {
        **dict.fromkeys(("edited", "saved", "mapped"), ("modified", "")),
        **dict.fromkeys(("new/sub/file", "empty"), ("created", "")),
        "removed": ("deleted", ""),
        **dict.fromkeys(("mode", "remade"), ("metadata", "")),
        "moved-to": ("renamed", "moved"),
        "victim": ("renamed", "winner"),
        "held-now": ("renamed", "held"),
        "grove/one": ("renamed", "tree/one"),
        "grove/sub/two": ("renamed", "tree/sub/two"),
    }
    assert {(each["rule"], *each["by"]) for each in receipt["changed"]} == {(f"root {lab.root}", 1)}
    assert [each["path"][strip:] for each in receipt["changed"] if each.get("modified")] == ["held-now"]
    # The read-only file is an ordinary "permission denied", and not Fumehood's.
    assert (receipt["denied"], receipt["complete"], receipt["settled"]) == ([], True, True)


def _walk(top):
    """path -> (type and content, mode)"""
    found = {}
    for folder, folders, files in os.walk(top):
        for path in (Path(folder, name) for name in (*folders, *files)):
            mode = path.lstat().st_mode
            content = (
                os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
            )
            found[str(path)] = (content, mode)
    return found


def test_random_operations_match_a_walk_of_the_disk(lab):
    seeds = 12 if GUEST else 150
    for seed in range(seeds):
        rng = random.Random(seed)
        for name in ("a/a", "a/b/a", "a/b/c", "b", "c/\udcff", "é\n"):
            lab.file(f"app/{seed}/{name}", rng.randbytes(16))
        os.link(lab.root / f"{seed}/b", lab.root / f"{seed}/a/b/b")
    script = lab.file("churn.py", Path(__file__).with_name("random_operations.py").read_text())
    before = _walk(lab.root)
    run = lab.run([*PYTHON, script, lab.root, 150])
    after = _walk(lab.root)
    assert run.status == 0 and run.receipt["complete"] and not run.denials, run.stderr

    listed = set()
    for change in run.receipt["changed"]:
        path, kind = _exact(change, "path"), change["change"]
        listed.add(path)
        if kind == "renamed":
            old_path = _exact(change, "old_path")
            listed.add(old_path)
            assert old_path in before and old_path not in after and path in after, change
            assert change["modified"] or before[old_path][0] == after[path][0], change
        else:
            assert (path in before, path in after) == (kind != "created", kind != "deleted"), change
            assert kind != "metadata" or before[path][0] == after[path][0], change

    def files(tree):
        return {path: facts for path, facts in tree.items() if facts[0] is not None}

    differing = {path for path, _ in files(before).items() ^ files(after).items()}
    assert len(differing) > 3 * seeds
    assert sorted(differing - listed) == []
    # Random bytes never repeat, so only a link or a file put back in its place can look untouched.
    assert len((listed & files(after).keys()) - differing) <= seeds // 10 + 1


def test_each_exec_is_there_with_its_parent_and_status(lab):
    lab.folder("app/sub")
    odd, huge = "caf\udce9 \x1b[31m", "x" * 40_000
    script = f"""
        (cd sub && /bin/sh -c '/bin/false; exit 7')
        /bin/true '' '{odd}'
        /bin/true {huge}
        /bin/true --token=hunter2 https://me:hunter2@example.org
        /bin/sh -c 'kill -9 $$'
        for i in $(seq 30); do /bin/true $i; done
        exec /usr/bin/env /bin/sh -c 'exit 3'
    """
    run = lab.run(["sh", lab.file("script", script.encode(errors="surrogateescape"))])
    ran = run.receipt["ran"]
    first, inner, false, odd_run, huge_run, secret, killed, *_ = ran
    assert (run.status, run.receipt["exit_code"], run.receipt["ended_by"]) == (3, 3, "exit")
    assert [each["id"] for each in ran] == list(range(1, len(ran) + 1)) and len(ran) == 40
    assert (first["parent"], inner["parent"], false["parent"]) == (None, 1, 2)
    assert (inner["cwd"], inner["exe"]) == (f"{lab.root}/sub", os.path.realpath("/bin/sh"))
    assert [each["exit_code"] for each in (first, inner, false, killed, ran[-1])] == [3, 7, 1, 137, 3]
    assert ran[-1]["pid"] == first["pid"] and ran[-1]["parent"] == ran[-2]["id"]
    assert odd_run["argv"] == ["/bin/true", "", "caf\ufffd \x1b[31m"]
    assert base64.b64decode(odd_run["argv_base64"][2]) == b"caf\xe9 \x1b[31m"
    assert huge_run["argv_cut"] and len(huge_run["argv"][1]) > 32_000
    assert [each["argv"][1] for each in ran[8:38]] == [str(number) for number in range(1, 31)]
    assert len(secret["argv"]) == 3
    (log,) = lab.state.glob("sessions/*/effects.jsonl")
    assert "hunter2" not in log.read_text() and "decoy" not in json.dumps({**run.receipt, "policy": None})
    assert lab.json("show", "last") == lab.json("show", log) == run.receipt
    assert "\x1b" not in lab.fumehood("show", "last").stdout + run.stderr


@pytest.mark.guest
def test_files_that_the_kernel_has_not_cached_are_not_taken_for_new(lab):
    with filesystem(lab, "ext4") as top:
        for name in ("app/old", "app/left-alone", "lock"):
            lab.file(top / name)
        # A remount drops the filesystem's cached names.
        subprocess.run(["mount", "-o", "remount", top], check=True)
        snippets = {
            "write": "put('old')",
            "open": "os.open('left-alone', os.O_CREAT | os.O_RDWR)",
            "lock": "os.open('../lock', os.O_CREAT | os.O_RDONLY)",
        }
        outcomes, run = attempt(lab, snippets, "--root", top / "app", cwd=top / "app")
    assert set(outcomes.values()) == {"ok"}
    assert (run.changes, run.denials) == ({f"{top}/app/old": "modified"}, set())


@pytest.mark.native
def test_what_will_run_later_is_flagged(lab):
    assert lab.call("git", "init", "-q", **lab.as_user()).status == 0
    run = lab.run("echo > .git/hooks/pre-commit; git config core.fsmonitor x; echo > .git/note; echo > plain")
    flagged = {each["path"]: each["flagged"] for each in run.receipt["changed"] if "flagged" in each}
    assert flagged == {
        f"{lab.root}/.git/hooks/pre-commit": "git hook",
        f"{lab.root}/.git/config": "git config",
    }
    assert all(path in run.stderr for path in flagged) and ".git/note" not in run.stderr


@pytest.mark.native
def test_a_save_in_a_crowded_folder_is_no_creation(lab):
    for number in range(12_000):
        lab.file(f"app/{number}")
    run = lab.run("sed -i s/original/edited/ 0 1")
    assert run.changes == {f"{lab.root}/0": "modified", f"{lab.root}/1": "modified"}
    assert "replaced-unknown" not in run.gaps
    # With no look at the file first, the kernel's cache may not tell, and then the receipt says so.
    run = lab.python("import os; open('new', 'w').close(); os.rename('new', '2')")
    assert run.changes == {f"{lab.root}/2": "created" if "replaced-unknown" in run.gaps else "modified"}


def test_repeats_fold_into_a_count(lab):
    snippet = f"for _ in range(500):\n try: put('{lab.outside}/file')\n except OSError: pass\nput('useful')"
    _, run = attempt(lab, {"loop": snippet})
    (denial,) = run.receipt["denied"]
    assert (denial["count"], denial["by"], denial["enforced"]) == (500, [1], True)
    assert denial["hint"].endswith(f"--allow-write {lab.outside}") and "outside the roots" in denial["rule"]
    # The hint is true.
    outcomes, run = attempt(lab, {"loop": snippet}, "--allow-write", lab.outside)
    assert (lab.outside / "file").exists() and not run.denials and outcomes == {"loop": "ok"}
    assert run.receipt["changed"][0]["rule"] == f"allow-write {lab.outside}"


def test_losses_are_counted(lab):
    with agent_in(lab, env={"FUMEHOOD_RING_KIB": "4"}) as agent:
        assert agent.one("pass") == "ok"
        supervisor = lab.json("inspect", "last")["supervisor_pid"]
        subprocess.run(["kill", "-STOP", str(supervisor)], check=True)
        assert agent.one("for n in range(500): put(str(n))") == "ok"
        subprocess.run(["kill", "-CONT", str(supervisor)], check=True)
    receipt = agent.run.receipt
    assert len(os.listdir(lab.root)) == 500 and not receipt["complete"]
    assert 0 < len(receipt["changed"]) < 500 <= len(receipt["changed"]) + receipt["lost_events"]
    assert "INCOMPLETE" in agent.run.stderr


@pytest.mark.native
def test_a_great_many_files_lose_no_event(lab):
    count = 5_000 if GUEST else 100_000
    run = lab.python(
        f"import os\nfor n in range({count}): os.close(os.open(str(n), os.O_CREAT | os.O_WRONLY))"
    )
    assert run.receipt["complete"] and len(run.changes) == count == len(os.listdir(lab.root))


@pytest.mark.user("nobody")
def test_a_file_changes_under_each_name_that_it_had(lab):
    for name in ("written", "removed", "mode", "left"):
        os.link(lab.file(f"app/{name}"), lab.folder("app/twins") / name)
    run = lab.run("echo >> written; echo >> removed; rm removed; chmod 600 mode; cat left; ln left new")
    assert {path.removeprefix(f"{lab.root}/"): change for path, change in run.changes.items()} == {
        **dict.fromkeys(("written", "twins/written", "twins/removed"), "modified"),
        **dict.fromkeys(("mode", "twins/mode"), "metadata"),
        "removed": "deleted",
        "new": "created",
    }
    assert all(change["by"] and change["rule"] == f"root {lab.root}" for change in run.receipt["changed"])


@pytest.mark.user("nobody", "root")  # a service has one state folder
def test_no_session_reads_the_records_in_another_state_folder(lab):
    elsewhere = lab.top / "other-state"
    earlier = lab.run("true", "--state-dir", elsewhere)
    log = elsewhere / "sessions" / earlier.receipt["session"] / "effects.jsonl"
    assert lab.call("cat", log, **lab.as_user()).status == 0
    run = lab.run(["cat", log])
    assert (run.stdout, run.denials) == ("", {("read", str(log))})
    # No snapshot was taken, but only a folder that is there can be masked from the start.
    assert (elsewhere / "snapshots").is_dir()


@pytest.mark.user("nobody")
def test_a_rename_that_changes_the_meaning_of_its_own_paths(lab):
    lab.file("app/real/file")
    lab.file("app/folder/inner")
    (lab.root / "link").symlink_to("real")
    run = lab.python("import os; os.rename('link/file', 'link'); os.rename('folder/../folder', 'moved')")
    assert {each["path"]: each["old_path"] for each in run.receipt["changed"]} == {
        f"{lab.root}/link": f"{lab.root}/real/file",
        f"{lab.root}/moved/inner": f"{lab.root}/folder/inner",
    }


@pytest.mark.native
def test_a_loop_on_one_denial_fills_neither_the_log_nor_the_ring(lab):
    count = 30_000 if GUEST else 300_000
    source = f"""import os, sys
for number in range({count}):
    try: os.mkdir(sys.argv[1])
    except OSError: pass
    if number % {count // 100} == 0: open(f"made-{{number}}", "w").close()"""
    for ring in ("8192", "16"):
        lab.environment["FUMEHOOD_RING_KIB"] = ring
        receipt = lab.python(source, lab.outside / "new").receipt
        (denial,) = receipt["denied"]
        assert (denial["count"] + receipt["lost_events"], len(receipt["changed"])) == (count, 100)
        assert (lab.state / f"sessions/{receipt['session']}/effects.jsonl").stat().st_size < 200_000
    assert not (lab.outside / "new").exists()


@pytest.mark.native
def test_a_log_stays_under_its_cap_and_the_changes_stay_true(lab):
    source = """import os
for number in range(10_000): open("fleeting", "w").close(); os.unlink("fleeting")
open("last", "w").close(); os.system("touch ../app-old/refused")"""
    receipt = lab.python(source, flags=("--max-log", "1M")).receipt
    assert (lab.state / f"sessions/{receipt['session']}/effects.jsonl").stat().st_size <= 1 << 20
    assert [each["path"] for each in receipt["changed"]] == [f"{lab.root}/last"]
    assert (receipt["complete"], len(receipt["denied"]), receipt["gaps"][-1]["code"]) == (False, 1, "log-cap")
    assert lab.python(source).receipt["complete"]
    assert "at least 1.0 MiB" in lab.run("true", "--max-log", "1K").stderr


@pytest.mark.native
def test_a_full_log_keeps_what_is_flagged_and_undoes_nothing_by_halves(lab):
    lab.file("app/z", "precious")
    source = """import os
os.rename("z", "a"); os.mkdir("zz"); open("zz/.envrc", "w").close()
for number in range(4000): open(f"f{number}", "w").close()"""
    receipt = lab.python(source, flags=("--max-log", "1M", "--snapshot")).receipt
    assert len(receipt["changed"]) < 4000 and receipt["changed"][0]["path"] == f"{lab.root}/zz/.envrc"
    done = lab.fumehood("undo", "last")
    assert (done.status, "no room" in done.stderr, (lab.root / "a").read_text()) == (2, True, "precious")


@pytest.mark.native
def test_what_a_full_log_cannot_show_is_neither_asked_nor_granted(lab):
    flood = "for number in range(8000):\n try: os.mkdir(f'../app-old/{number}')\n except OSError: pass"
    with agent_in(lab, "--max-log", "1M", "--ask-command", "touch", "--ask-timeout", "1") as agent:
        assert agent.one("pass") == "ok"
        assert lab.fumehood("grant", "last", "--allow-write", lab.folder("early")).status == 0
        assert agent.one(flood) == "ok"
        assert agent.one("become('/usr/bin/touch', 'x' * 200, 'y' * 200)") == "EACCES"
        late = [word for number in range(9) for word in ("--allow-write", lab.folder(f"late-{number}"))]
        assert "--max-log" in lab.fumehood("grant", "last", *late).stderr
    assert (agent.run.receipt["asks"], len(agent.run.receipt["grants"])) == ([], 1)
    assert os.listdir(lab.root) == []
