"""--hide-home."""

import shlex

import pytest

from tests.conformance.attempts import REFUSED, agent_in, module_lab

HIDDEN = ("diary", ".bash_history", ".config/other/token", "src/sibling/code", "Documents/a/b", "kept/denied")
SHOWN = ("src/app/code", ".cache/tool/entry", "kept/note", "dotfiles/gitconfig")


@pytest.fixture(scope="module")
def tried(setup):
    with module_lab(setup) as lab:
        home = lab.home
        for name in (*HIDDEN, *SHOWN, "granted/deep/file"):
            lab.file(f"home/{name}")
        (lab.folder("home/.config/git") / "config").symlink_to("../../dotfiles/gitconfig")
        lab.file("home/bin/tool", "#!/bin/sh\n", 0o755)
        flags = ["--hide-home", "--root", home / "src/app", "--allow-write", home / ".cache/tool"]
        for name in ("attempt_runner.py", "kept", "kept/denied", ".config/git/config"):
            flags += ("--allow-read", home / name)
        snippets = {name: f"get('{home}/{name}')" for name in (*HIDDEN, *SHOWN, ".config/git/config")}
        snippets |= {
            "write": f"put('{home}/src/app/new'); put('{home}/.cache/tool/new')",
            "list the way": f"assert 'app' in os.listdir('{home}/src') and 'src' in os.listdir('{home}')",
            "list": f"os.listdir('{home}/Documents')",
            "list settings": f"os.listdir('{home}/.config/other')",
            "absent": f"get('{home}/.config/none/settings')",
            "run": f"os.execv('{home}/bin/tool', ['tool'])",
            "by a link": f"os.symlink('{home}/diary', 'link'); get('link')",
            "hard link": f"os.link('{home}/diary', 'second'); get('second')",
            "change": f"put('{home}/kept/note')",
            "chmod": f"os.chmod('{home}/diary', 0o666); get('{home}/diary')",
            "later": f"get('{home}/later')",
            "not granted": f"get('{home}/granted/deep/file')",
        }
        with agent_in(lab, *flags, "--deny-read", home / "kept/denied", cwd=home / "src/app") as agent:
            assert agent.one("pass") == "ok"
            lab.file("home/later")
            outcomes = agent.attempt(snippets)
            granting = lab.fumehood("grant", "last", "--allow-read", home / "granted/deep", **lab.as_user())
            assert granting.status == 0, granting.stderr
            outcomes |= agent.attempt({"granted": snippets["not granted"], "still": snippets["diary"]})
        yield lab, outcomes, agent.run


def test_only_what_is_allowed_can_be_read(tried):
    lab, outcomes, _ = tried
    allowed = {*SHOWN, ".config/git/config", "write", "list the way", "granted"}
    assert {name for name, outcome in outcomes.items() if outcome == "ok"} == allowed
    assert outcomes["absent"] == "ENOENT"
    assert {outcomes[name] for name in outcomes.keys() - allowed - {"absent", "later"}} <= REFUSED
    assert (lab.home / "kept/note").read_text() == "original\n"
    assert (lab.home / "diary").stat().st_mode & 0o777 == 0o644


def test_each_refused_read_is_a_denial(tried):
    lab, _, run = tried
    rules = {each["target"]: each["rule"] for each in run.receipt["denied"] if each["kind"] == "read"}
    rules.pop(f"{lab.home}/later", None)
    assert rules.pop(f"{lab.home}/kept/denied") == f"deny-read {lab.home}/kept/denied"
    names = (*HIDDEN[:-1], "Documents", ".config/other", "bin/tool", "granted/deep/file")
    assert rules == {f"{lab.home}/{name}": "hide-home" for name in names}
    assert set(run.changes) == {
        f"{lab.home}/{name}" for name in ("src/app/new", "src/app/link", ".cache/tool/new")
    }


@pytest.mark.native
@pytest.mark.user("nobody")
def test_following_the_hints_gets_the_tools_working(lab):
    lab.file("home/.gitconfig", "[user]\nname = Someone\nemail = someone@git.test\n")
    lab.file("home/.toolchain/v1/bin/tool", '#!/bin/sh\ncat "${0%/*}/../lib/data"\n', 0o755)
    lab.file("home/.toolchain/v1/lib/data", "ran\n")
    lab.file("home/notes/todo", "read\n")
    path = f"{lab.home}/.toolchain/v1/bin:{lab.environment['PATH']}"
    script = "git init -q . && git commit -q --allow-empty -m a; tool; cat ~/notes/todo"
    refused = lab.run(script, "--hide-home", env={"PATH": path})
    assert refused.stdout == ""
    hints = {
        tuple(shlex.split(each["hint"].removeprefix("allow it with "))[:2])
        for each in refused.receipt["denied"]
    }
    assert ("--preset", "dev") in hints
    allowed = lab.run(script, "--hide-home", *(word for hint in hints for word in hint), env={"PATH": path})
    assert (allowed.stdout, allowed.denials) == ("ran\nread\n", set())
    assert lab.call("git", "log", "--format=%an", **lab.as_user()).stdout == "Someone\n"


@pytest.mark.native
@pytest.mark.user("nobody")
def test_the_preset_dev_keeps_git_and_a_toolchain_in_the_home_folder_working(lab):
    lab.file("home/dotfiles/gitconfig", "[include]\npath = .gitconfig.local\n")
    lab.file("home/.gitconfig.local", "[user]\nname = Someone\nemail = someone@git.test\n")
    (lab.home / ".gitconfig").symlink_to("dotfiles/gitconfig")
    lab.file("home/.cargo/credentials.toml")
    lab.file("home/.config/git/credentials")
    environment = lab.home / ".virtualenvs/work"
    lab.call("/usr/bin/python3", "-m", "venv", "--without-pip", environment, **lab.as_user())
    lab.file(next(environment.glob("lib/*/site-packages")) / "installed.py", "print('ran')\n")
    script = """git init -q . && git commit -q --allow-empty -m a && git log --format=%an
        ~/.virtualenvs/work/bin/python -Bc 'import installed'
        cat ~/.cargo/credentials.toml ~/.config/git/credentials"""
    run = lab.run(script, "--hide-home", "--preset", "dev")
    assert run.stdout == "Someone\nran\n"
    secrets = (".cargo/credentials.toml", ".config/git/credentials")
    assert run.denials == {("read", f"{lab.home}/{name}") for name in secrets}


@pytest.mark.native
@pytest.mark.user("nobody")
@pytest.mark.parametrize("recording", [("--record-reads", "all"), ("--hide-home", "--audit")])
def test_a_recorded_run_becomes_the_allow_list(lab, recording):
    for name in (".tool/a/settings", ".tool/b/settings", "notes/todo", "notes/diary", ".aws/credentials"):
        lab.file(f"home/{name}", f"{name}\n")
    script = "cd; cat .tool/*/settings notes/todo .aws/credentials"
    session = lab.run(script, *recording).receipt["session"]
    policy = lab.file("learnt.toml", lab.fumehood("policy", "learn", session).stdout)
    run = lab.run(f"{script} notes/diary", "--policy", policy)
    assert run.stdout.split() == [".tool/a/settings", ".tool/b/settings", "notes/todo"]
    assert "# " in next(line for line in policy.read_text().splitlines() if ".aws" in line)


@pytest.mark.native
@pytest.mark.user("nobody")
def test_a_virtual_environment_is_hinted_at_and_learnt_whole(lab):
    environment = lab.home / "venv"
    lab.call("/usr/bin/python3", "-m", "venv", "--without-pip", environment, **lab.as_user())
    lab.file(next(environment.glob("lib/*/site-packages")) / "installed.py", "print('ran')\n")
    lab.file("home/dotfiles/tool", "#!/bin/sh\necho linked\n", 0o755)
    (lab.folder("home/.local/bin") / "tool").symlink_to("../../dotfiles/tool")
    env = {"PATH": f"{environment}/bin:{lab.home}/.local/bin:{lab.environment['PATH']}"}
    python = ["python", "-c", "import installed"]
    lab.call(environment / "bin/python", *python[1:], **lab.as_user())
    for command in (python, [environment / "bin/python", *python[1:]], shlex.join(python)):
        hints = {each["hint"] for each in lab.run(command, "--hide-home", env=env).receipt["denied"]}
        assert hints == {f"allow it with --allow-read {environment}"}
    script = f"{shlex.join(python)}; tool"
    session = lab.run(script, "--record-reads", "all", env=env).receipt["session"]
    policy = lab.file("learnt.toml", lab.fumehood("policy", "learn", session).stdout)
    run = lab.run(script, "--policy", policy, env=env)
    assert (run.stdout, run.denials, run.receipt["reads_recorded"]) == ("ran\nlinked\n", set(), "secrets")


@pytest.mark.native
@pytest.mark.user("nobody")
def test_a_rule_that_holds_the_whole_home_is_refused(lab):
    for flag, path in (("--allow-read", lab.home), ("--allow-write", lab.top), ("--root", lab.home)):
        run = lab.run("true", "--hide-home", flag, path)
        assert (run.status, f"--hide-home cannot hide {lab.home}" in run.stderr) == (125, True)
    assert "--allow-read has no effect" in lab.run("true", "--allow-read", lab.home).stderr
