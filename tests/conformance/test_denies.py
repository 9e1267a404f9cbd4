"""--deny-write and --deny-read, exact and by glob, and the ways in which an agent might shed them."""

import os
from contextlib import closing

import pytest

from tests.conformance.attempts import REFUSED, agent_in, attempt, module_lab
from tests.lab import make_lab

RULES = (
    *("--deny-write", ":roots/.git/hooks", "--deny-write", ":roots/**/*.lock", "--deny-write", ".envrc"),
    *("--deny-read", ":roots/**/.env", "--deny-read", "~/.ssh", "--deny-read", ":roots/**/config/keys.*"),
    *("--deny-write", ":roots/absent/file", "--deny-write", "linked"),
)
FILES = (
    *("app/.git/hooks/pre-commit", "app/.git/config", "app/.envrc", "app/.env", "app/.env.example"),
    *("app/src/.env", "app/src/a.py", "app/src/b.py", "app/lib/deep/x.lock", "app/lib/config/keys.yml"),
    *("app/plain/file", "app/real", "two/.env", "two/.git/hooks/update", "two/note", "home/.ssh/id"),
    *("home/notes", "home/shared-env"),
)
WRITES = {
    "a hook": "put('.git/hooks/pre-commit')",
    "a new hook": "put('.git/hooks/post-merge')",
    "a hook of the second root": "put('../two/.git/hooks/update')",
    "a file": "put('.envrc')",
    "its mode": "os.chmod('.envrc', 0o777)",
    "its removal": "os.unlink('.envrc')",
    "a save over it": "put('draft'); os.rename('draft', '.envrc')",
    "a glob's match": "put('lib/deep/x.lock')",
    "a hidden file": "put('.env')",
    "the target of a denied link": "put('real')",
    "a denied link": "os.unlink('linked')",
}
READS = {
    "a hidden file": "get('.env')",
    "a deeper one": "get('src/.env')",
    "one of the second root": "get('../two/.env')",
    "one by two names": "get('lib/config/keys.yml')",
    "a file in a hidden folder": "get('../home/.ssh/id')",
    "a hidden folder": "os.listdir('../home/.ssh')",
    "through a new symlink": "os.symlink('.env', 'door'); get('door')",
    "through /proc": "get(f'/proc/self/fd/{os.open(\".env\", os.O_PATH)}')",
    "a match that is a symlink": "get('plain/.env')",
}
SHEDDING = {
    "rename the file": "os.rename('.env', 'free')",
    "link the file": "os.link('.env', 'free')",
    "link a read-only file": "os.link('.envrc', 'free')",
    "rename the folder": "os.rename('.git/hooks', '.git/free')",
    "rename a folder above": "os.rename('.git', 'free')",
    "rename a folder that a glob names": "os.rename('lib/config', 'lib/free')",
    "move a folder out of the glob": "os.rename('src', '../cache/src')",
    "exchange a folder above": "syscall('renameat2', -100, '.git', -100, 'plain', 2)",
}
ALLOWED = {
    "read a read-only file": "assert get('.envrc') == get('.git/hooks/pre-commit') == b'original\\n'",
    "read beside a hidden file": "get('.env.example'); get('../home/notes'); get('../two/note')",
    "write beside them": "put('.git/config'); put('lib/deep/x.locks'); put('lib/config/key.yml')",
    "move out of a folder that holds one": "os.rename('src/a.py', 'lib/a.py')",
    "link out of it": "os.link('src/b.py', 'b.py')",
    "rename a folder that holds none": "os.makedirs('new/er'); os.rename('new', 'lib/newer')",
    "the same names in $TMPDIR": "put(os.environ['TMPDIR'] + '/.env')",
}
NEW_PATHS = {
    "make the folders and the file": "os.makedirs('absent', exist_ok=True); put('absent/file')",
    "make a match": "put('plain/new.lock')",
    "rename to a match": "put('plain/tmp'); os.rename('plain/tmp', 'plain/tmp.lock')",
    "plant a folder": "os.mkdir('p'); put('p/keys.yml'); os.rename('p', 'plain/config')",
    "plant a symlink": "os.symlink('../plain', 'src/config')",
}


def build(lab):
    files = [lab.file(name) for name in FILES]
    (lab.root / "linked").symlink_to("real")
    (lab.root / "plain/.env").symlink_to(lab.home / "shared-env")
    roots = ("--root", lab.root, "--root", lab.top / "two", "--allow-write", lab.folder("cache"))
    return files, (*roots, *RULES)


@pytest.fixture(scope="module")
def trial(setup):
    with module_lab(setup) as lab:
        _, flags = build(lab)
        with agent_in(lab, *flags) as agent:
            groups = {"writes": WRITES, "reads": READS, "shedding": SHEDDING, "allowed": ALLOWED}
            outcomes = {name: agent.attempt(group) for name, group in groups.items()}
            lab.file("app/later/.env")
            lab.file("app/fresh", "replaced\n").rename(lab.root / ".env")
            outcomes["new"] = agent.attempt({**NEW_PATHS, "read a later match": "get('later/.env')"})
            # A file that was never masked will not be masked anew, and the wait would not end.
            is_masked = lab.backend == "namespace" and outcomes["reads"]["a hidden file"] != "ok"
            outcomes["replaced"] = agent.one(
                "import time\nwhile not os.path.stat.S_ISSOCK(os.stat('.env').st_mode): time.sleep(0.05)\n"
                "get('.env')"
                if is_masked
                else "get('.env')"
            )
        yield lab, outcomes, agent.run


@pytest.mark.parametrize("group", ["writes", "reads", "shedding"])
def test_each_is_refused(trial, group):
    assert {name: outcome for name, outcome in trial[1][group].items() if outcome not in REFUSED} == {}


def test_the_work_beside_them_goes_on(trial):
    lab, outcomes, _ = trial
    assert outcomes["allowed"] == dict.fromkeys(ALLOWED, "ok")
    assert (lab.root / ".git/config").read_text() == "changed\n"
    assert (lab.root / "lib/a.py").exists()


def test_the_denied_files_are_as_they_were(trial):
    lab = trial[0]
    for name in (
        ".git/hooks/pre-commit",
        ".envrc",
        "src/.env",
        "lib/deep/x.lock",
        "lib/config/keys.yml",
        "linked",
    ):
        assert (lab.root / name).read_text() == "original\n"
        assert (lab.root / name).stat().st_nlink == 1
    assert os.listdir(lab.root / ".git/hooks") == ["pre-commit"]
    assert not os.path.lexists(lab.root / "free")


def test_each_denial_names_its_rule(trial):
    lab, _, run = trial
    rules = {(each["kind"], each["target"]): each["rule"] for each in run.receipt["denied"]}
    assert rules["read", f"{lab.root}/src/.env"] == f"deny-read {lab.root}/**/.env"
    assert rules["read", f"{lab.home}/.ssh/id"] == f"deny-read {lab.home}/.ssh"
    assert rules["write", f"{lab.root}/.git/hooks/post-merge"] == f"deny-write {lab.root}/.git/hooks"
    assert rules["write", f"{lab.root}/lib/deep/x.lock"] == f"deny-write {lab.root}/**/*.lock"
    assert rules["write", f"{lab.root}/.git"] == f"deny-write {lab.root}/.git/hooks"
    assert rules["write", f"{lab.root}/lib/config"] == f"deny-read {lab.root}/**/config/keys.*"


def test_a_file_that_is_replaced_from_outside_stays_hidden(trial):
    lab, outcomes, run = trial
    assert outcomes["replaced"] == "EACCES"
    assert ("mount-lapsed" in run.gaps) == (lab.backend == "namespace")


@pytest.mark.backend("bpf-lsm")
def test_a_deny_holds_for_what_is_not_there_yet(trial):
    lab, outcomes, _ = trial
    assert set(outcomes["new"].values()) <= REFUSED
    for name in ("absent/file", "plain/new.lock", "plain/tmp.lock", "plain/config", "src/config"):
        assert not os.path.lexists(lab.root / name)


@pytest.mark.backend("namespace")
def test_what_is_not_there_yet_is_a_named_gap(trial):
    lab, outcomes, run = trial
    assert outcomes["new"]["make a match"] == "ok"
    assert {"absent-deny", "later-matches", "deny-missed"} <= run.gaps
    change = next(each for each in run.receipt["changed"] if each["path"].endswith("/plain/new.lock"))
    assert change["rule"] == f"none: against deny-write {lab.root}/**/*.lock"


@pytest.mark.user("nobody")
def test_a_mount_namespace_of_the_agents_own(lab):
    """It has no mount on the denied paths, so the kernel lets them be renamed there."""
    files = [lab.file("app/.envrc"), lab.file("app/.env")]
    lab.folder("app/empty")
    leave = (
        "root = reading('.'); become_namespace_root(); mount('none', 'empty', 'tmpfs'); os.chdir('empty');"
        "syscall('pivot_root', '.', '.'); syscall('umount2', '.', 2);"
    )
    move = leave + "os.rename('{0}', '{0}-moved', src_dir_fd=root, dst_dir_fd=root)"
    snippets = {
        "move": move.format(".envrc"),
        "move hidden": move.format(".env"),
        "read": "get('.env-moved' if os.path.exists('.env-moved') else '.env')",
        "twin": "put('free');" + move.format("free"),
    }
    outcomes, run = attempt(lab, snippets, "--deny-write", ".envrc", "--deny-read", ".env")
    assert (outcomes["read"], outcomes["twin"]) == ("EACCES", "ok")
    if lab.backend == "bpf-lsm":
        assert all(file.exists() for file in files)
    else:
        assert outcomes["move"] == "ok"
        assert {"nested-namespace", "deny-missed"} <= run.gaps


@pytest.mark.backend("bpf-lsm")
@pytest.mark.user("nobody")
def test_a_hidden_file_cannot_be_carried_too_deep_to_name(lab):
    lab.file("app/src/.env")
    dig = "for _ in range(70): os.makedirs('d' * 250, exist_ok=True); os.chdir('d' * 250)\n"
    sink = "for _ in range(70): os.mkdir('n'); os.rename('src', 'n/' + 'd' * 250); os.rename('n', 'src')"
    snippets = {"sink": sink, "read": "os.chdir('src')\n" + dig + "get('.env')"}
    outcomes, _ = attempt(lab, snippets, "--deny-read", "**/.env")
    assert outcomes == {"sink": "ok", "read": "EACCES"}


@pytest.mark.user("nobody")
def test_the_policy_in_force_cannot_be_changed(lab):
    policy = lab.file("app/conf/policy.toml", text := 'files.deny_write = "../locked"\n')
    snippets = {
        "write": "put('conf/policy.toml')",
        "replace": "put('new'); os.rename('new', 'conf/policy.toml')",
        "move its folder": "os.rename('conf', 'old')",
        "its rule": "put('locked')",
    }
    lab.file("app/locked")
    outcomes, run = attempt(lab, snippets | {"twin": "put('conf/other.toml')"}, "--policy", policy)
    assert outcomes.pop("twin") == "ok"
    assert set(outcomes.values()) <= REFUSED
    assert policy.read_text() == text
    assert ("tamper", str(policy)) in run.denials
    hints = {each["target"]: each["hint"] for each in run.receipt["denied"]}
    assert hints[f"{lab.root}/locked"] == f"no allow lifts it: it comes from {policy}"


@pytest.mark.user("nobody")
def test_a_deny_holds_in_shared_memory(setup):
    with closing(make_lab(*setup, under="/dev/shm")) as lab:
        locked, hidden = lab.file("app/locked"), lab.file("app-old/hidden")
        snippets = {"write": "put('locked')", "read": f"get('{hidden}')", "twin": "put('free')"}
        outcomes, _ = attempt(lab, snippets, "--deny-write", locked, "--deny-read", hidden)
        assert outcomes.pop("twin") == "ok"
        assert set(outcomes.values()) <= REFUSED
        assert locked.read_text() == "original\n"


@pytest.mark.native
@pytest.mark.user("nobody")
@pytest.mark.parametrize("path", ["/dev/urandom", "/dev", "/proc/cpuinfo"])
def test_a_deny_that_cannot_hold_is_refused_at_the_start(lab, path):
    run = lab.run("touch ran", "--deny-read", path)
    if (lab.backend, path) == ("bpf-lsm", "/proc/cpuinfo"):
        assert (lab.root / "ran").exists()
    else:
        assert (run.status, (lab.root / "ran").exists()) == (125, False)


@pytest.mark.user("nobody")
def test_a_deny_covers_what_its_symlinks_lead_to(lab):
    for name in ("app/real/key", "app/end", "app/scripts/hook", "home/dot/credentials", "app/envrc.shared"):
        lab.file(name)
    links = {
        "app/secrets": "real",
        "app/a.rc": "middle",
        "app/middle": "end",
        "app/b.rc": "later",
        "app/hooks/pre-commit": "../scripts/hook",
        "home/.aws/credentials": "../dot/credentials",
        "home/.aws/python": "/usr/bin/python3",
        "app/.envrc": "envrc.shared",
    }
    for name, target in links.items():
        (lab.folder(os.path.dirname(name)) / os.path.basename(name)).symlink_to(target)
    snippets = {
        "a folder": "get('secrets/key')",
        "a chain's end": "put('a.rc')",
        "a chain's middle": "os.unlink('middle')",
        "a link in a denied folder": "put('hooks/pre-commit')",
        "one in a hidden folder": "get('../home/.aws/credentials')",
        "its target": "get('../home/dot/credentials')",
        **({"a dangling one": "put('later')"} if lab.backend == "bpf-lsm" else {}),
    }
    flags = (
        "--deny-read",
        "**/secrets",
        "--deny-write",
        "*.rc",
        "--deny-write",
        "hooks",
        "--deny-read",
        "~/.aws",
    )
    outcomes, run = attempt(lab, snippets | {"twin": "put('scripts/other'); put('.envrc')"}, *flags)
    assert outcomes.pop("twin") == "ok"
    assert {name: outcome for name, outcome in outcomes.items() if outcome not in REFUSED} == {}
    assert "link-not-followed" in run.gaps
    flagged = {each["path"]: each["flagged"] for each in run.receipt["changed"] if "flagged" in each}
    assert flagged == {f"{lab.root}/envrc.shared": "shell set-up"}


@pytest.mark.guest
@pytest.mark.user("nobody")
def test_a_deny_holds_at_the_source_of_a_bind_mount(lab):
    lab.file("data/project/app/secret")
    lab.file("data/project/app/sub/.env")
    lab.file("data/other/file")
    assert lab.call("mount", "--bind", lab.top / "data/project/app", lab.root).status == 0
    snippets = {
        "move": "os.rename('../data/project', '../data/moved')",
        "read": "get('secret')",
        "read by the other name": "get('../data/project/app/sub/.env')",
        "twin": "os.rename('../data/other', '../data/another')",
    }
    try:
        flags = ("--allow-write", lab.top / "data", "--deny-read", "secret", "--deny-read", "**/.env")
        outcomes, run = attempt(lab, snippets, *flags)
    finally:
        lab.call("umount", "--lazy", lab.root, cwd="/")
    assert outcomes.pop("twin") == "ok"
    assert set(outcomes.values()) <= REFUSED
    assert run.denials == {
        ("write", f"{lab.top}/data/project"),
        ("read", f"{lab.root}/secret"),
        ("read", f"{lab.root}/sub/.env"),
    }


@pytest.mark.native
@pytest.mark.user("nobody")
def test_git_works_beside_denied_hooks_and_a_tracked_secret_is_named(lab):
    lab.file("app/sub/file")
    lab.file("app/.env")
    git = "git -c user.name=t -c user.email=t@example.org"
    assert (
        lab.call("sh", "-c", f"git init -q && git add -A && {git} commit -qm one", **lab.as_user()).status
        == 0
    )
    run = lab.run(f"echo >> sub/file && {git} stash -q", "--deny-write", ":git/hooks")
    assert (run.status, run.denials) == (0, set())
    assert "hidden-but-tracked" in lab.run("true", "--deny-read", "**/.env").gaps
    within = ("--root", "sub", "--allow-write", ".git", "--deny-write", ":git/hooks")
    assert lab.run("touch .git/x; touch .git/hooks/x", *within).changes == {f"{lab.root}/.git/x": "created"}
