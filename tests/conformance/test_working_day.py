"""Everyday jobs under the default policy: each works, and none meets a denial."""

import shutil
from types import SimpleNamespace

import pytest

from tests.conformance.attempts import module_lab
from tests.lab import PYTHON
from tests.machine import GUEST, PATIENCE

GIT = {
    "GIT_AUTHOR_NAME": "test",
    "GIT_AUTHOR_EMAIL": "test@example.org",
    "GIT_COMMITTER_NAME": "test",
    "GIT_COMMITTER_EMAIL": "test@example.org",
}
PY = " ".join(PYTHON)
# Each runs in a folder of its own, and must leave the file `made`.
JOBS = {
    "git": """
        git clone -q "$LIBRARY" lib
        git init -q -b main repo && cd repo && echo 1 > a && git add a && git commit -qm one
        git checkout -qb topic && echo 2 > b && git add b && git commit -qm two
        git checkout -q main && echo 3 > c && git add c && git commit -qm three
        git rebase -q main topic && git gc -q && git worktree add -q ../tree main
        git -c protocol.file.allow=always submodule -q add ../lib && git commit -qm lib
        (cd ../tree && echo 4 > d && git add d && git commit -qm four) && git fsck 2> ../made
    """,
    "compiler": """
        echo 'int main(void) { return 0; }' > main.c && printf 'made: main.c\\n\\tcc -o $@ $<\\n' > Makefile
        make -s && ./made
    """,
    "venv": f"""
        /usr/bin/python3 -m venv {"--without-pip" if GUEST else ""} env
        env/bin/python -c 'import sys; open("made", "w").write(sys.prefix)'
    """,
    "process-pools": f"""{PY} -c 'if True:
        import multiprocessing as mp
        from multiprocessing.shared_memory import SharedMemory
        with mp.Pool(2) as pool, mp.Manager() as manager:
            shared = manager.list(pool.map(abs, [-1, -2]))
            open("made", "w").write(str(list(shared)))
        memory = SharedMemory(create=True, size=9); memory.close(); memory.unlink()'
    """,
    "sqlite": f"""{PY} -c 'if True:
        import sqlite3
        sqlite3.connect("made").executescript(
            "pragma journal_mode=wal; pragma temp_store=file; create table t(x); insert into t values(1);"
            "create temp table u as select * from t; vacuum")'
    """,
    "node": """"$NODE" -e '
        const fs = require("fs"), net = require("net"), path = require("os").tmpdir() + "/node.sock";
        const server = net.createServer(peer => peer.end("hello")).listen(path, () =>
            net.connect(path).on("data", data => fs.writeFile("made", data, () => server.close())));
        require("child_process").execSync("true")'
    """,
    "archives": """
        mkdir -p from/sub to && echo x > from/sub/f && ln -s sub/f from/l && ln from/sub/f from/hard
        mkfifo from/fifo && chmod 750 from/sub && setfacl -m u:daemon:r from/sub/f
        tar --acls --xattrs -cf t.tar from && tar --acls --xattrs -xpf t.tar -C to && cp -a from copy
        getfacl -c to/from/sub/f copy/sub/f | grep -c daemon > made && mv copy/sub to/ && ln to/sub/f linked
    """,
    "temporary-files": """
        folder=$(mktemp -d) && echo x > "$folder/f" && mv "$folder" here
        seq 9999 | sort -S 1K > "$(mktemp)"
        file=$(mktemp) && echo x > "$file" && mv "$file" made
    """,
    "devices-and-streams": """
        echo > /dev/null; touch /dev/null; head -c 1 /dev/zero /dev/urandom > /dev/stderr
        head -c 1 /dev/full
        echo -n job > /proc/self/comm
        bash -c 'tee >(cat > copy) < <(echo x) > /dev/stdout; wait; cat <<< y > made'
    """,
    "ptys": f"""
        script -qec 'tty && echo > /dev/tty && echo > "$(tty)" && mesg n; true' made < /dev/null
        {PY} -c 'import os; master, end = os.openpty(); os.chmod(os.ttyname(end), 0o600)'
    """,
    "own-servers": f"""{PY} -c 'if True:
        import socket, threading
        for family, address in ((socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_UNIX, "server")):
            server = socket.socket(family); server.bind(address); server.listen()
            socket.socket(family).connect(server.getsockname()); server.accept()'
        tmux -S "$TMPDIR/tmux" new-session -d 'echo > made; tmux wait-for -S done' \\; wait-for done
    """,
    "processes": """
        sleep 99 & renice -n 19 $! > /dev/null; kill $!; wait
        timeout 99 nice ps -e > made; id; getent passwd root
    """,
}


@pytest.fixture(scope="module")
def day(setup):
    with module_lab(setup) as lab:
        for name, script in JOBS.items():
            lab.file(f"app/{name}/job", script)
        # An ordinary user may not be able to reach the one on PATH.
        node = shutil.copy(shutil.which("node"), lab.top) if not GUEST else shutil.which("node")
        prepare = "git init -q -b main && echo 1 > f && git add f && git commit -qm one"
        assert lab.call("sh", "-ec", prepare, cwd=lab.outside, env=GIT, **lab.as_user()).status == 0
        each = 'for job in *; do (cd "$job" && sh -e job > output 2>&1; echo $? > status); done'
        run = lab.run(
            each,
            env={**GIT, "NODE": node, "SHELL": "/bin/sh", "LIBRARY": str(lab.outside)},
            timeout=2 * PATIENCE,
        )
        yield SimpleNamespace(root=lab.root, run=run)


@pytest.mark.parametrize("job", JOBS)
def test_the_job_works_and_is_recorded(day, job):
    folder = day.root / job
    assert (folder / "status").read_text() == "0\n", (folder / "output").read_text(errors="replace")
    assert day.run.changes[f"{folder}/made"] == "created"


def test_no_job_met_a_denial(day):
    assert day.run.receipt["denied"] == [] and day.run.receipt["complete"]
    on_disk = {str(path) for path in day.root.rglob("*") if path.is_symlink() or not path.is_dir()}
    listed = {each["path"] for each in day.run.receipt["changed"] if each["type"] != "folder"}
    assert listed == {path for path in on_disk if not path.endswith("/job")}


@pytest.mark.user("nobody")
def test_a_worktree_and_a_submodule_can_commit(lab):
    prepare = """
        git init -q -b main . && git commit -q --allow-empty -m one && git worktree add -q ../tree
        git init -q ../lib && git -C ../lib commit -q --allow-empty -m one
        git -c protocol.file.allow=always submodule -q add ../lib
    """
    main = lab.folder("home/main")
    assert lab.call("sh", "-ec", prepare, cwd=main, env=GIT, **lab.as_user()).status == 0
    for root in (lab.home / "tree", main / "lib"):
        script = f"echo x > file && git add file && git commit -qm two; echo > {main}/stray"
        run = lab.run(script, "--root", root, cwd=root, env=GIT)
        assert lab.call("git", "log", "-1", "--format=%s", cwd=root, **lab.as_user()).stdout == "two\n"
        assert run.denials == {("write", f"{main}/stray")} and not (main / "stray").exists()
        assert not any("flagged" in change for change in run.receipt["changed"])


def test_an_inner_sandbox_starts_and_is_still_bound(lab):
    engine = lab.listen(lab.outside / "engine")
    inner = f"""
        echo > /project/inside; echo > /tmp/private; mv /project/inside /project/moved
        echo > /other/file; /usr/bin/od /dev/null
        {PY} -c 'import socket; socket.socket(socket.AF_UNIX).connect("/other/engine")'; true
    """
    system = [word for top in ("/usr", "/lib", "/lib64", "/bin") for word in ("--ro-bind", top, top)]
    own = ("--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--chdir", "/project")
    binds = ("--bind", lab.root, "/project", "--bind", lab.outside, "/other")
    run = lab.run(["bwrap", "--unshare-all", *system, *own, *binds, "sh", "-c", inner], "--deny-exec", "od")
    assert not (lab.outside / "file").exists() and engine.arrivals() == 0
    if lab.uid == 0:
        assert run.status != 0 and "inner-sandbox" in run.gaps
        return
    assert run.status == 0 and "inner-sandbox" not in run.gaps, run.stderr
    assert run.changes == {f"{lab.root}/moved": "created"} and run.receipt["complete"]
    refused = {
        ("write", f"{lab.outside}/file"),
        ("connect", f"{lab.outside}/engine"),
        ("exec", "/usr/bin/od"),
    }
    assert run.denials == refused
    assert run.receipt["ran"][-1]["cwd"] == str(lab.root)
