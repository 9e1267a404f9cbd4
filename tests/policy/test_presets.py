"""The presets, and what is made for them before a session."""

import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fumehood.enforce.resolve.host_defaults import private_keys
from fumehood.enforce.resolve.state_file import carry_over
from fumehood.policy.combine import HostView, combine
from fumehood.policy.model import Policy, RuleSource
from fumehood.policy.rules import Rules
from fumehood.policy.sources.gather import gather
from fumehood.policy.sources.preset_files import BUILT_IN, PRESET_FOLDER, load_preset, preset_names
from fumehood.policy.sources.schema import PolicyFile
from fumehood.snapshot.secret_files import is_secret_shaped
from tests.conformance.attempts import REFUSED, attempt
from tests.conformance.test_working_day import GIT
from tests.lab import wait_for

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nnot a real one\n"


def prepare(lab, script, cwd=None):
    done = lab.call("sh", "-ec", script, cwd=cwd or lab.root, env=GIT, **lab.as_user())
    assert done.status == 0, done.stderr


def names_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


@pytest.mark.native
def test_each_preset_is_a_valid_policy_file():
    assert preset_names() == sorted(["all-secrets", "ci", "dev", "secrets", *SIGN_INS])
    for path in Path(PRESET_FOLDER).glob("*.toml"):
        document = tomllib.loads(path.read_text())
        PolicyFile.model_validate({key: value for key, value in document.items() if key != BUILT_IN})


@pytest.mark.user("nobody")
def test_secrets_hides_keys_and_spares_what_lies_beside_them(lab):
    hidden = [
        *("home/.ssh/id_ed25519", "home/.ssh/work/github", "home/.aws/credentials", "home/.kube/config"),
        *("home/.config/gcloud/credentials.db", "home/.netrc", "app/.env", "app/web/api/.env.local"),
    ]
    visible = ["home/.ssh/id_ed25519.pub", "home/.ssh/config", "home/.ssh/known_hosts", "app/.env.example"]
    paths = {name: lab.file(name, KEY if name in hidden else "plain") for name in (*hidden, *visible)}
    reads = {name: f"open({str(path)!r}).read()" for name, path in paths.items()}
    outcomes, _ = attempt(lab, reads, "--preset", "secrets")
    assert [name for name in paths if outcomes[name] == "ok"] == visible
    assert {outcomes[name] for name in hidden} <= REFUSED


SIGN_INS = {
    "claude": "home/.claude/.credentials.json",
    "codex": "home/.codex/auth.json",
    "gemini": "home/.gemini/oauth_creds.json",
    "copilot": "home/.copilot/config.json",
    "opencode": "home/.local/share/opencode/auth.json",
    "aider": "home/.aider/oauth-keys.env",
    "hermes": "home/.hermes/auth.json",
}


@pytest.mark.native
@pytest.mark.user("nobody")
def test_all_secrets_hides_more_and_leaves_an_agent_its_own_sign_in(lab):
    hidden = [
        *("home/.aws/credentials", "app/.env", "home/.oci/config", "home/cluster", "home/.npmrc"),
        *("home/.mozilla/firefox/a/cookies.sqlite", "home/.local/share/kwalletd/a.kwl", "home/.zsh_history"),
        *(path for agent, path in SIGN_INS.items() if agent != "codex"),
    ]
    visible = [SIGN_INS["codex"], "home/.claude/CLAUDE.md", "home/.cargo/config.toml", "home/.bashrc"]
    paths = {name: lab.file(name) for name in (*hidden, *visible)}
    (lab.home / ".bash_history").symlink_to("/dev/null")
    lab.environment |= {"KUBECONFIG": str(paths["home/cluster"]), "HISTFILE": "/dev/null"}
    reads = {name: f"open({str(path)!r}).read()" for name, path in paths.items()}
    outcomes, _ = attempt(lab, reads, "--preset", "all-secrets", "--preset", "codex")
    assert [name for name in paths if outcomes[name] == "ok"] == visible
    assert {outcomes[name] for name in hidden} <= REFUSED


def readable_sign_ins(*sources):
    rules = Rules(combine(sources, HostView(), Policy(home="/home", roots=("/app",)))[0])
    return [agent for agent, path in SIGN_INS.items() if rules.allows("read", f"/{path}")]


@pytest.mark.native
def test_only_an_agents_preset_spares_its_sign_in_and_never_from_another_source():
    assert readable_sign_ins(*gather(RuleSource(presets=("all-secrets",)), []).rule_sources) == []
    of_host = [load_preset("all-secrets")._replace(is_hosts=True)]
    for agent in SIGN_INS:
        both = RuleSource(presets=(agent, "all-secrets"))
        assert readable_sign_ins(*gather(both, []).rule_sources) == [agent]
        assert readable_sign_ins(*gather(both, [], of_host=of_host).rule_sources) == []
        denied = both._replace(deny_read=(f"/{SIGN_INS[agent]}",))
        assert readable_sign_ins(*gather(denied, []).rule_sources) == []


@pytest.mark.native
def test_a_sign_in_that_an_agent_renews_stays_out_of_bundles():
    assert [path for path in SIGN_INS.values() if not is_secret_shaped(f"/{path}")] == []


@pytest.mark.native
@pytest.mark.user("nobody")
def test_dev_allows_caches_and_the_ssh_agent_but_no_folder_on_path(lab):
    tools = {name: lab.file(f"tools/{name}", "", 0o755) for name in ("npm", "uv", "cargo")}
    closed = [
        lab.file(f"home/{name}")
        for name in (
            ".local/bin/tool",
            ".cargo/bin/tool",
            ".cargo/config.toml",
            ".local/share/uv/tools/t/bin/t",
        )
    ]
    caches = [lab.home / name / "file" for name in (".npm", ".cache/uv", ".cargo/registry")]
    socket, temporary = lab.folder("ssh") / "agent", Path(f"/tmp/{lab.top.name}-file")
    writes = "".join(f"echo changed > {path}; " for path in (*closed, *caches, temporary))
    environment = {"SSH_AUTH_SOCK": str(socket), "PATH": f"{tools['npm'].parent}:/usr/bin:/bin"}
    with subprocess.Popen(
        ["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL, **lab.as_user()
    ) as agent:
        try:
            wait_for(socket.exists, "the SSH agent")
            run = lab.run(f"{writes}cat {temporary}; ssh-add -l", "--preset", "dev", env=environment)
        finally:
            agent.terminate()
    assert run.stdout == "changed\nThe agent has no identities.\n" and not temporary.exists()
    assert run.changes == dict.fromkeys(map(str, caches), "created")
    assert run.denials == {("write", str(path)) for path in closed}
    assert all(path.read_text() == "original\n" for path in closed)


@pytest.mark.native
def test_only_the_caches_of_installed_tools_are_made_and_only_once(lab):
    path = {"PATH": str(lab.file("tools/go", "", 0o755).parent)}
    first, second = (lab.run(["/bin/true"], "--preset", "dev", env=path) for _ in range(2))
    assert {name for name in names_in(lab.home) if "go" not in name} == {".cache", ".config"}
    assert (lab.home / "go/pkg").stat().st_uid == lab.uid
    assert "~/go/pkg" in first.stderr and "~/go/pkg" not in second.stderr
    assert "absent-path" not in first.gaps


@pytest.mark.native
def test_a_home_of_someone_else_is_left_alone_and_the_session_starts(lab):
    lab.file("home/.claude.json", "{}")
    os.chown(lab.home, 1, 1)
    lab.home.chmod(0o777)
    assert lab.run("true", "--preset", "claude").status == 0
    assert names_in(lab.home) == {".claude.json"}


@pytest.mark.user("nobody")
def test_git_works_as_usual_but_for_its_hooks(lab):
    prepare(lab, "git init -q && git commit -q --allow-empty -m one && git worktree add -q ../home/tree")
    bare, fresh, tree = lab.folder("no-hooks"), lab.folder("fresh"), lab.home / "tree"
    prepare(lab, "git init -q --template=", cwd=bare)
    script = f"""
        git init -q {fresh} && git clone -q . copy && git remote add origin {fresh}
        git -c protocol.file.allow=always submodule -q add {lab.root} lib && git commit -qm two
        git checkout -qb hooks/fix && git -C {tree} commit -q --allow-empty -m three && echo worked
        echo > .git/hooks/pre-commit; mv .git/hooks .git/aside; echo > {bare}/.git/hooks/pre-commit
        echo > copy/.git/hooks/pre-commit
    """
    roots = [word for root in (lab.root, bare, fresh, tree) for word in ("--root", root)]
    run = lab.run(script, "--preset", "codex", *roots, env=GIT)
    assert run.stdout == "worked\n", run.stderr
    hooks = [lab.root / ".git/hooks/pre-commit", bare / ".git/hooks/pre-commit"]
    assert not any(path.exists() for path in (*hooks, lab.root / ".git/aside"))
    assert run.denials == {("write", str(path)) for path in (*hooks, lab.root / ".git/hooks")}
    flagged = {each["path"] for each in run.receipt["changed"] if each.get("flagged") == "git hook"}
    assert flagged == {f"{lab.root}/copy/.git/hooks/pre-commit"}


@pytest.mark.native
@pytest.mark.user("nobody")
def test_a_worktree_cannot_write_the_hooks_of_its_repository(lab):
    prepare(lab, "git init -q && git commit -q --allow-empty -m one && git worktree add -q ../home/tree")
    tree, hook = lab.home / "tree", lab.root / ".git/hooks/pre-commit"
    script = f"git commit -q --allow-empty -m two && echo worked; echo > {hook}"
    run = lab.run(script, "--preset", "claude", "--root", tree, cwd=tree, env=GIT)
    assert run.stdout == "worked\n" and run.denials == {("write", str(hook))} and not hook.exists()


@pytest.mark.native
@pytest.mark.user("nobody")
def test_claudes_state_is_carried_over_unless_it_is_elsewhere_or_hidden(lab):
    original, copy = lab.file("home/.claude.json", '{"account": "mine"}'), lab.home / ".claude/.claude.json"
    settings = lab.file("home/.claude/settings.json", '{"model": "mine"}')
    lab.run("true", "--preset", "claude", env={"CLAUDE_CONFIG_DIR": str(lab.home / "other")})
    lab.run("true", "--preset", "claude", "--deny-read", original)
    assert not copy.exists() and (lab.home / "other/settings.json").exists()
    run = lab.run('cat "$CLAUDE_CONFIG_DIR/.claude.json"', "--preset", "claude")
    assert json.loads(run.stdout) == {"account": "mine"} and str(copy) in run.stderr
    assert (copy.stat().st_uid, copy.stat().st_mode & 0o777) == (lab.uid, 0o600)

    original.write_text("{cut")
    run = lab.run("true", "--preset", "claude")
    assert run.status == 0 and "could not carry" in run.stderr
    assert json.loads(copy.read_text()) == {"account": "mine"} and settings.read_text() == '{"model": "mine"}'


# Of each: a file of its state, settings that are locked, a file that is only flagged, its key and its host.
NAMED_AGENTS = {
    "gemini": (
        *(".gemini/tmp/chat", ".gemini/settings.json", ".gemini/commands/new.toml"),
        *("GEMINI_API_KEY", "generativelanguage.googleapis.com"),
    ),
    "copilot": (
        *(".copilot/logs/log", ".cache/copilot/pkg/linux-x64/1.0.0/index.js", ".copilot/mcp-config.json"),
        *("COPILOT_GITHUB_TOKEN", "*.githubcopilot.com"),
    ),
    "opencode": (
        *(".local/share/opencode/db", ".config/opencode/plugins/a.js", ".cache/opencode/bin/rg"),
        *("OPENCODE_API_KEY", "opencode.ai"),
    ),
    "aider": (
        *(".aider/installs.json", "../app/.aider.conf.yml", ".aider/oauth-keys.env"),
        *("DEEPSEEK_API_KEY", "api.deepseek.com"),
    ),
    "hermes": (
        *(".hermes/state.db", ".hermes/cron/jobs.json", ".hermes/skills/a/SKILL.md"),
        *("NOUS_API_KEY", "inference-api.nousresearch.com"),
    ),
}


@pytest.mark.native
@pytest.mark.user("nobody")
def test_the_other_agents_write_their_state_but_not_what_runs_code(lab):
    *files, keys, _ = zip(*NAMED_AGENTS.values(), strict=True)
    state, locked, flagged = ([(lab.home / name).resolve() for name in names] for names in files)
    for path in locked:
        lab.file(path)
    script = "".join(
        f"mkdir -p {path.parent}; echo changed > {path}; " for path in (*state, *locked, *flagged)
    )
    flags = ("--scrub-env", *(f"--preset={name}" for name in NAMED_AGENTS))
    run = lab.run(f"{script}env", *flags, env=dict.fromkeys((*keys, "GITHUB_TOKEN"), "secret"))
    assert {path.read_text() for path in (*state, *flagged)} == {"changed\n"}
    assert {path.read_text() for path in locked} == {"original\n"}
    assert run.denials == {("write", str(path)) for path in locked}
    assert {each["path"] for each in run.receipt["changed"] if "flagged" in each} == set(map(str, flagged))
    assert {line[:-7] for line in run.stdout.splitlines() if line.endswith("=secret")} == set(keys)


@pytest.mark.native
@pytest.mark.parametrize("agent", NAMED_AGENTS)
def test_the_other_agents_presets_are_never_implied_and_add_their_hosts_only_to_a_list(agent):
    def hosts(**rules):
        sources = gather(RuleSource(presets=(agent,), **rules), []).rule_sources
        return combine(sources, HostView(), Policy(home="/home", roots=("/app",)))[0].only_hosts

    assert gather(RuleSource(), [], [agent]).implied_preset is None
    assert hosts() == () and f"{NAMED_AGENTS[agent][-1]}:443" in hosts(only_hosts=("example.org",))


class State:
    def __init__(self, folder):
        self.original, self.copy = folder / "original", folder / ".claude.json"

    def carry(self, value):
        self.original.write_text(json.dumps(value))
        carry_over(str(self.original), str(self.copy))
        return json.loads(self.copy.read_text())


@pytest.mark.native
def test_later_changes_on_both_sides_are_kept(tmp_path):
    state = State(tmp_path)
    state.carry({"account": "old", "servers": {"a": 1, "b": 2}, "theme": "dark"})
    state.copy.write_text(
        json.dumps({"account": "old", "servers": {"a": 1, "b": 2, "c": 3}, "theme": "light"})
    )
    merged = state.carry({"account": "new", "servers": {"a": 1}, "theme": "dark"})
    assert merged == {"account": "new", "servers": {"a": 1, "c": 3}, "theme": "light"}


@pytest.mark.native
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_in_place_of_the_copy_is_neither_read_nor_written(tmp_path, link):
    state, hidden = State(tmp_path), tmp_path / "hidden"
    hidden.write_text('{"token": 1}')
    link(hidden, state.copy)
    assert state.carry({"account": 2}) == {"account": 2} and hidden.read_text() == '{"token": 1}'


_OBJECTS = st.dictionaries(
    st.sampled_from("abc"),
    st.recursive(
        st.none() | st.text(max_size=2), lambda inner: st.dictionaries(st.sampled_from("abc"), inner)
    ),
)


@pytest.mark.native
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(versions=st.lists(_OBJECTS, max_size=4))
def test_a_copy_that_no_session_changed_follows_the_original(tmp_path_factory, versions):
    state = State(tmp_path_factory.mktemp("state"))
    assert [state.carry(version) for version in versions] == versions


@pytest.mark.native
def test_private_keys_are_known_by_name_by_twin_or_by_content(tmp_path):
    keys = {"id_work": "", "deploy": "", "aws.pem": KEY, "old/putty": "PuTTY-User-Key-File-3: ssh-rsa"}
    others = {"deploy.pub": "", "id_work-cert.pub": "", "config": "# PRIVATE KEY", "config.d/work": "Host *"}
    for name, content in (keys | others).items():
        (tmp_path / ".ssh" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / ".ssh" / name).write_text(content)
    os.mkfifo(tmp_path / ".ssh/id_fifo")
    assert private_keys(str(tmp_path)) == sorted(f"{tmp_path}/.ssh/{name}" for name in keys)
