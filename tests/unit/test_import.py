"""`policy import`: each policy is printed, loaded again, and judged by what it decides."""

import json
import subprocess
import sys
import tomllib
from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import lineage
from fumehood.policy.importers.draft import Verdict
from tests.unit.imported import (
    HOME,
    PROJECT,
    ROOT,
    SECRET,
    USER,
    Outcome,
    claude,
    codex,
    inline_toml,
    profile,
    reaches,
)

pytestmark = pytest.mark.native


@pytest.mark.parametrize(
    ("file", "pattern", "hidden", "visible"),
    [
        (PROJECT, "//etc/shadow", "/etc/shadow", "etc/shadow"),
        (PROJECT, "/etc/shadow", "etc/shadow", "/etc/shadow"),
        (USER, "/notes/**", f"{HOME}/.claude/notes/a", "notes/a"),
        ("/opt/ci/strict.json", "/notes", "/opt/ci/notes/a", "/notes"),
        ("/opt/ci/strict.json", "/notes", "notes/a", "sub/notes"),
        (PROJECT, "~/.ssh/**", f"{HOME}/.ssh/id", ".ssh/id"),
        (USER, ".env", "a/b/.env", ".envrc"),
        (PROJECT, "./.env.*", ".env.local", ".env"),
        (PROJECT, "secrets/**", "vendor/secrets/a", "secrets-old/a"),
        (PROJECT, "secrets/", "vendor/secrets/a", "a"),
        (PROJECT, "config/keys/**", "config/keys/a", "vendor/config/keys/a"),
        (PROJECT, "//**/.env", "/var/x/.env", "/var/x/env"),
        (PROJECT, "../other/**", "/srv/other/a", "other/a"),
        (PROJECT, "id_?sa", "id_rsa", "id_ed25519"),
        (PROJECT, "key[0-9].pem", "key7.pem", "cert.pem"),
        (PROJECT, "*.{pem,key}", "a/b.key", "a/b.txt"),
        (PROJECT, "/a/**.pem", "a/b/c.pem", "c.pem"),
        (PROJECT, r"/app/\[id\]/**", "app/[id]/a", "app/i/a"),
        (PROJECT, r"/app/\[*\]", "app/[id]/a", "lib/[id]"),
        (PROJECT, "./Büro (2024)/**", "Büro (2024)/a", "Büro/a"),
    ],
)
def test_claudes_path_rules(file, pattern, hidden, visible):
    outcome = claude(file, permissions={"deny": [f"Read({pattern})"]})
    assert not outcome.may("read", hidden)
    assert outcome.may("read", visible)


def test_braces_are_alternatives_and_that_is_said():
    outcome = claude(permissions={"deny": ["Read(//{a,b{c,d}}/e)"]})
    assert sorted(set(outcome.rule_source.deny_read)) == ["/a/e", "/bc/e", "/bd/e"]
    assert outcome.says(Verdict.WIDER, "{a,b")


def test_an_edit_deny_leaves_reading_and_beats_an_allow():
    outcome = claude(permissions={"deny": "Edit(~/n/keep)", "allow": ["Edit(~/n/**)", "Write(~/ignored/**)"]})
    assert outcome.may("write", f"{HOME}/n/a") and outcome.may("read", f"{HOME}/n/keep")
    assert not outcome.may("write", f"{HOME}/n/keep")
    assert not outcome.may("write", f"{HOME}/ignored/a")
    assert outcome.says(Verdict.LEFT_OUT, "Write(~/ignored/**)")


def test_an_allow_with_a_glob_is_not_widened_to_its_folder():
    outcome = claude(permissions={"allow": ["Edit(//var/log/*.log)", "Edit(//**)"]})
    assert outcome.rule_source.allow_write == ()
    assert outcome.says(Verdict.NARROWER, "*.log") and outcome.says(Verdict.NARROWER, "Edit(//**)")


def test_more_folders_leave_the_default_root_in_place():
    outcome = claude(permissions={"additionalDirectories": ["../lib/", "/opt/[x]"]})
    assert all(outcome.may("write", path) for path in ("a", "/srv/lib/a", "/opt/[x]/a"))
    assert not outcome.may("write", "/srv/a")


def test_the_sandbox_has_other_prefixes():
    sandbox = {"filesystem": {"allowWrite": ["/opt/a", "//opt/b/**"], "denyWrite": ["./gen"]}}
    project, user = claude(sandbox=sandbox), claude(USER, sandbox=sandbox)
    assert project.may("write", "/opt/a/x") and project.may("write", "/opt/b/x")
    assert not project.may("write", "gen/x") and project.may("write", "sub/gen/x")
    assert not user.may("write", f"{HOME}/.claude/gen") and user.may("write", "gen/x")


def test_an_exception_to_a_deny_is_dropped_and_named():
    outcome = claude(
        sandbox={"filesystem": {"denyRead": ["~/docs"], "allowRead": ["~/docs/open"]}},
        permissions={"deny": ["Read(*.env)", "Read(!sample.env)"]},
    )
    assert not outcome.may("read", f"{HOME}/docs/open") and not outcome.may("read", "sample.env")
    assert outcome.says(Verdict.NARROWER, "allowRead") and outcome.says(Verdict.NARROWER, "!sample.env")


@pytest.mark.parametrize("path", ["~/", "/home", "/", "~/.*", "."])
def test_a_deny_that_would_stop_the_agent_is_named_as_wider(path):
    outcome = claude(sandbox={"filesystem": {"denyRead": [path]}})
    assert outcome.may("read", "a") and outcome.may("write", f"{HOME}/.claude/history.jsonl")
    assert outcome.says(Verdict.WIDER, "denyRead")


def test_only_a_whole_program_becomes_an_exec_rule():
    lost = [
        "Bash(* main *)",
        "Bash(claude)",
        "Bash(eval:*)",
        "Bash(node *)",
        "Bash",
        "WebFetch(domain:a.test)",
    ]
    outcome = claude(permissions={"deny": ["Bash(curl:*)", "Bash(wget *)", *lost], "ask": ["Edit(a)"]})
    assert outcome.rule_source.deny_exec == ("curl", "wget")
    assert [key.partition(" ")[2] for key in sorted(outcome.keys(Verdict.WIDER))] == ["Edit(a)", *lost]


def test_claudes_rules_on_commands_become_command_rules():
    deny = ["git push:*", "rm -rf /", "terraform apply -auto-approve *", "./deploy.sh prod*", "aws s3 rm:*"]
    lost = ["bash -c:*", "curl * | sh", "kill -9:*", "git commit -m 'x", ":*"]
    ask = ["Bash(npm publish:*)", "Bash(docker *)"]
    outcome = claude(permissions={"deny": [f"Bash({each})" for each in deny + lost], "ask": ask})
    policy = outcome.rules.policy
    assert policy.deny_commands == (
        *("git push", "rm (-rf /)", "terraform apply -auto-approve", "deploy.sh (prod*)", "deploy.sh prod"),
        "aws s3 rm",
    )
    assert (policy.ask_commands, policy.deny_exec) == (("npm publish", "docker"), ())
    assert [at for at in range(10) if outcome.says(Verdict.WIDER, f"deny[{at}]")] == [5, 6, 7, 8, 9]
    assert outcome.says(Verdict.NARROWER, "deny[0]") and not outcome.says(Verdict.NARROWER, "deny[1]")


CODEX_RULES = f"""\
# Ours
prefix_rule(pattern = ["git", ["push", "fetch"]], decision = "prompt", match = ["git push"])
prefix_rule(
    pattern = ["git", "reset", "--hard"],
    decision = "forbidden",
)
prefix_rule(pattern = ["ls"])
prefix_rule(pattern = TOOLS, decision = "forbidden")
prefix_rule(pattern = ["login", "{SECRET}"], decision = "forbidden")
"""


@pytest.mark.parametrize("file", ["/a/default.rules", "/dev/stdin"])
def test_codexs_rules_become_command_rules(file):
    outcome = Outcome(CODEX_RULES, file)
    assert outcome.rule_source.ask_commands == ("git push", "git fetch")
    assert outcome.rule_source.deny_commands == ("git reset --hard",)
    assert (outcome.keys(Verdict.WIDER), outcome.keys(Verdict.LEFT_OUT)) == (["line 8", "line 9"], ["line 7"])
    assert SECRET not in outcome.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\nprefix_rule(", "line 2"),
        ("prefix_rule(['a'], 'never')", "valid pattern or decision"),
        ("prefix_rule([1], 'prompt')", "valid pattern or decision"),
        (f"prefix_rule({[['a', 'b']] * 60}, 'prompt')", "more than 3,840 rules"),
        ("-" * 100_000 + "1", "cannot be read"),
    ],
    ids=range(5),
)
def test_mistakes_in_codexs_rules_are_named(text, cause):
    with pytest.raises(FumehoodError) as caught:
        Outcome(text, "/a/default.rules")
    assert cause in caught.value.cause


@given(st.integers(0, len(CODEX_RULES)), st.integers(0, 9), st.text("[](),'\"\\*=a1 \n\0", max_size=3))
def test_damaged_rules_give_a_valid_policy_or_an_explanation(start, length, patch):
    try:
        outcome = Outcome(CODEX_RULES[:start] + patch + CODEX_RULES[start + length :], "/a/default.rules")
    except FumehoodError as error:
        assert error.cause.startswith("/a/default.rules")
    else:
        assert outcome.rules.policy.deny_commands == outcome.rule_source.deny_commands


def test_claudes_other_restrictions_are_named_as_wider():
    outcome = claude(
        permissions={"defaultMode": "plan", "newRestriction": True},
        sandbox={
            "enabled": True,
            "network": {"allowedDomains": ["a.test"], "allowUnixSockets": ["/run/a.sock"]},
            "credentials": {"files": [{"path": "~/.netrc", "mode": "mask"}], "envVars": [{"name": "PIN"}]},
        },
        hooks={"PreToolUse": []},
        theme="dark",
    )
    for key in ("defaultMode", "newRestriction", "enabled", "UnixSockets", "PIN", "hooks"):
        assert outcome.says(Verdict.WIDER, key)
    assert outcome.keys(Verdict.LEFT_OUT) == ["theme"]
    assert outcome.rule_source.scrub_env and not outcome.may("read", f"{HOME}/.netrc")
    assert outcome.may("connect", "/run/a.sock") and not outcome.may("connect", "/run/b.sock")


def test_workspace_write():
    outcome = codex(
        'sandbox_mode = "workspace-write"\n[sandbox_workspace_write]\n'
        'writable_roots = ["/opt/a/", "~/b", "../c", "/"]\nexclude_slash_tmp = true'
    )
    assert all(outcome.may("write", path) for path in ("a", "/opt/a/x", f"{HOME}/b/x", f"{HOME}/c/x"))
    for path in (".git/config", ".codex/config.toml", ".agents/x", ".aws/x", "/opt/a/.git/config", "/opt/x"):
        assert not outcome.may("write", path)
    assert outcome.says(Verdict.WIDER, "network_access") and outcome.says(Verdict.WIDER, "exclude_slash_tmp")
    assert not codex("[sandbox_workspace_write]\nnetwork_access = true").says(Verdict.WIDER, "network")


@pytest.mark.parametrize(
    "text",
    [
        'sandbox_mode = "read-only"\n[sandbox_workspace_write]\nwritable_roots = ["/opt/a"]',
        'sandbox_mode = "read-only"\ndefault_permissions = ":workspace"',
        'default_permissions = ":read-only"',
        'sandbox_mode = "danger-full-access"\nprofile = "a"\n[profiles.a]\nsandbox_mode = "read-only"',
    ],
)
def test_read_only(text):
    outcome = codex(text)
    assert outcome.may("read", "a") and outcome.may("write", f"{HOME}/.codex/history.jsonl")
    assert not outcome.may("write", "a") and not outcome.may("write", "/opt/a/x")
    assert outcome.says(Verdict.WIDER, "network")


def test_claudes_domains_become_the_only_hosts():
    network = {"allowedDomains": ["*.a.test", "b.test", "no*pe.test"], "deniedDomains": ["b.test"]}
    permissions = {"allow": ["WebFetch(domain:c.test)"]}
    outcome = claude(sandbox={"enabled": True, "network": network}, permissions=permissions)
    assert all(reaches(outcome, name) for name in ("x.a.test", "c.test", "api.anthropic.com"))
    assert not any(reaches(outcome, name) for name in ("a.test", "b.test", "nope.test"))
    assert outcome.says(Verdict.NARROWER, "allowedDomains[2]")
    assert not outcome.says(Verdict.WIDER, "deniedDomains")
    assert reaches(claude(sandbox={"enabled": False, "network": network}), "d.test")
    assert reaches(claude(permissions=permissions), "d.test")


def test_codex_without_a_network_still_reaches_its_model():
    outcome = codex('sandbox_mode = "workspace-write"')
    assert reaches(outcome, "api.openai.com") and not reaches(outcome, "a.test")
    assert reaches(codex("sandbox_workspace_write.network_access = true"), "a.test")


def test_codexs_domains_become_the_only_hosts():
    outcome = profile("", 'network = { enabled = true, domains = { "**.a.test" = "allow" } }')
    assert reaches(outcome, "a.test") and reaches(outcome, "x.a.test") and not reaches(outcome, "b.test")
    assert reaches(profile("", 'network = { enabled = true, domains = { "*" = "allow" } }'), "b.test")
    assert not reaches(profile("", 'network.domains = { "a.test" = "allow" }'), "a.test")


def test_full_access_stays_confined():
    outcome = codex('sandbox_mode = "danger-full-access"')
    assert outcome.may("write", ".git/index") and not outcome.may("write", "/etc/hosts")
    assert outcome.says(Verdict.NARROWER, "sandbox_mode")


def test_a_profile_is_laid_over_those_that_it_extends():
    outcome = codex("""
        default_permissions = "child"
        [permissions.base]
        extends = ":workspace"
        workspace_roots = { "/opt/on" = true, "/opt/off" = true }
        filesystem = { "/opt/a" = "write", "/opt/b" = "write", ":workspace_roots" = { "**/*.env" = "deny" } }
        network.enabled = true
        network.unix_sockets."/run/a.sock" = "allow"
        network.domains."a.test" = "allow"
        [permissions.child]
        extends = "base"
        workspace_roots = { "/opt/off" = false }
        filesystem = { "/opt/b" = "read", ":workspace_roots" = { ".git" = "write", docs = "read" } }
        [permissions.unused.filesystem]
        "/opt/c" = "write"
    """)
    assert all(outcome.may("write", path) for path in ("a", ".git/index", "/opt/a/x", "/opt/on/x"))
    for path in (
        "docs/a",
        "/opt/on/docs/a",
        "/opt/off/x",
        "/opt/b/x",
        "/opt/c/x",
        "x/a.env",
        "/opt/on/a.env",
    ):
        assert not outcome.may("write", path)
    assert outcome.may("connect", "/run/a.sock")
    assert "a.test" in outcome.rule_source.only_hosts and outcome.says(Verdict.LEFT_OUT, "permissions.unused")


def test_what_a_profile_cannot_read_is_named_as_wider():
    outcome = profile('":minimal" = "read"\n":new" = "deny"\n":tmpdir" = "deny"', head="")
    assert not outcome.may("write", "a")
    assert all(outcome.says(Verdict.WIDER, key) for key in (":root", ":new", ":tmpdir"))


def test_a_more_specific_allow_loses_and_is_named():
    outcome = profile('"/opt/a" = "none"\n"/opt/a/b" = "write"\n"/opt" = "read"\n"/opt/c" = "write"')
    assert not outcome.may("write", "/opt/a/b") and outcome.may("write", "/opt/c/x")
    assert outcome.keys(Verdict.NARROWER).count('permissions.p.filesystem."/opt/a/b"') == 1


@pytest.mark.parametrize(
    ("line", "scrubs", "is_wider"),
    [
        ('inherit = "all"', False, False),
        ("ignore_default_excludes = false", True, False),
        ('inherit = "core"', True, True),
        ('exclude = ["AWS_*"]', True, True),
        ('filters = { "AWS_*" = "exclude" }', True, True),
    ],
)
def test_the_shells_environment(line, scrubs, is_wider):
    outcome = codex(f"[shell_environment_policy]\n{line}")
    assert (outcome.rule_source.scrub_env, outcome.says(Verdict.WIDER, "shell_environment")) == (
        scrubs,
        is_wider,
    )


def test_no_value_is_printed():
    commands = [
        f"Bash(TOKEN={SECRET} make)",
        f"Bash(mysql -p{SECRET}:*)",
        f"mcp__a({SECRET})",
        f"a b {SECRET}",
    ]
    outcomes = [
        claude(
            env={"PIN": SECRET}, apiKeyHelper=SECRET, permissions=dict.fromkeys(("allow", "deny"), commands)
        ),
        codex(f'shell_environment_policy.set.PIN = "{SECRET}"\nmcp_servers.a.http_headers.X = "{SECRET}"'),
    ]
    for outcome in outcomes:
        assert SECRET not in outcome.text
        assert outcome.says(Verdict.LEFT_OUT, "PIN")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("config.toml", f"model = {SECRET}", "not valid TOML"),
        ("config.toml", f'sandbox_mode = "{SECRET}"', "sandbox_mode must be one of"),
        ("config.toml", 'default_permissions = "a"', "names no profile"),
        ("config.toml", 'default_permissions = "a"\npermissions.a.extends = "a"', "circle"),
        ("config.toml", 'profile = "a"', "names no table"),
        ("config.toml", 'sandbox_workspace_write.network_access = "false"', "true or false"),
        ("settings.json", f'{{"env": "{SECRET}",}}', "not valid JSON"),
        ("settings.json", "[]", "JSON object"),
        ("settings.json", '{"a":' * 100_000, "nested too deeply"),
        ("settings.json", '{"permissions": {"deny": [1]}}', "permissions.deny must be a list"),
        (
            "settings.json",
            json.dumps({"permissions": {"deny": [f"Read({n})" for n in range(5000)]}}),
            "rules",
        ),
        ("package.json", '{"name": "a"}', "no settings of"),
        ("policy.toml", '[files]\nroots = ["."]', "no settings of"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_input_is_explained(name, text, cause):
    with pytest.raises(FumehoodError) as caught:
        Outcome(text, f"/opt/{name}")
    assert cause in caught.value.cause
    assert SECRET not in caught.value.lines()


@pytest.mark.parametrize(
    ("name", "text", "preset"),
    [
        ("a.txt", '{"permissions": {}}', "claude"),
        ("a.json", 'model = "a"', "codex"),
        ("settings.json", "", "claude"),
        ("config.toml", "", "codex"),
    ],
)
def test_content_tells_the_agent_and_the_name_breaks_a_tie(name, text, preset):
    assert Outcome(text, f"/opt/{name}").rule_source.presets == (preset,)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_command(tmp_path, encoding):
    file = tmp_path / "settings.json"
    file.write_text('{\r\n"permissions": {"deny": ["Read(~/café)", "WebFetch"]}\r\n}', encoding)
    code = "import sys; from fumehood.cli.main import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-I", "-c", code, "policy", "import", file], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert tomllib.loads(done.stdout.decode()) == {"presets": ["claude"], "files": {"deny_read": ["~/café"]}}
    assert b"WebFetch" in done.stdout and b"WebFetch" in done.stderr


_PIECES = [*'ab/*?[]{},\\!~.\n\0\ud800" é$:', "**", "..", "//", "~/", ":roots", "${A}"]
_SPELLINGS = st.lists(st.sampled_from(_PIECES), max_size=8).map("".join)


@given(
    st.lists(_SPELLINGS, max_size=4),
    st.sampled_from([PROJECT, USER, "/opt/a*/b.json"]),
    st.sampled_from([[], ["Read(~/**)"]]),
)
def test_any_spelling_gives_a_policy_that_loads(paths, file, more):
    rules = [f"{tool}({path})" for path in paths for tool in ("Read", "Edit", "Bash")]
    outcome = claude(
        file,
        permissions={"allow": rules, "deny": rules + more, "additionalDirectories": paths},
        sandbox={"filesystem": dict.fromkeys(("allowWrite", "denyWrite", "allowRead", "denyRead"), paths)},
    )
    assert outcome.rule_source.deny_read == outcome.imported.rule_source.deny_read
    assert outcome.rules.policy.roots == (ROOT,)


_NAMES = st.lists(st.sampled_from(["a", "b", "*", "?", "[ab]", "[!a]"]), min_size=1, max_size=3).map("".join)


@given(_NAMES.filter(lambda pattern: "**" not in pattern))
def test_a_deny_covers_all_that_its_pattern_matches(pattern):
    outcome = claude(permissions={"deny": [f"Read(//opt/{pattern})"]})
    for name in ("a", "b", "c", "aa", "ab", "ba", "bc", "abc", "aab", "bbb"):
        is_matched = fnmatchcase(name, pattern)
        if is_matched or not outcome.says(Verdict.NARROWER, pattern):
            assert outcome.may("read", f"/opt/{name}") != is_matched


_PLACES = [f"{top}{rest}" for top in (ROOT, "/opt/x") for rest in ("", "/a", "/a/b", "/a/b/c", "/d")]


@given(st.dictionaries(st.sampled_from(_PLACES), st.sampled_from(["read", "write", "deny"])))
def test_a_profile_is_never_wider_in_silence(entries):
    def key(place):
        return f'":workspace_roots"."{place[len(ROOT) + 1 :] or "."}"' if ROOT in place else f'"{place}"'

    outcome = profile("\n".join(f'{key(place)} = "{access}"' for place, access in entries.items()))
    in_codex = {"/": "read", ROOT: "write", **entries}
    named = "".join(outcome.keys(Verdict.WIDER)).replace('"', "")
    for place in _PLACES:
        deciding = next(each for each in lineage(place) if each in in_codex)
        for action, allowing in (("read", ("read", "write")), ("write", ("write",))):
            if outcome.may(action, f"{place}/file") and in_codex[deciding] not in allowing:
                assert (action, deciding, in_codex[deciding]) == ("read", ROOT, "deny")
                assert ":workspace_roots.." in named


_KEYS = st.sampled_from(
    [
        *("permissions", "sandbox", "filesystem", "network", "deny", "allow", "denyRead", "credentials"),
        *("files", "path", "enabled", "default_permissions", "extends", "workspace_roots", "/a", "a"),
        *(":workspace_roots", "sandbox_workspace_write", "writable_roots", "profile", "profiles"),
    ]
)
_VALUES = st.recursive(
    st.sampled_from([True, 1, "a", "deny", "write", ":workspace", "/a"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=3),
)


@given(st.dictionaries(_KEYS, _VALUES, max_size=3))
def test_any_shape_is_imported_or_explained(values):
    toml = "\n".join(f'"{key}" = {inline_toml(each)}' for key, each in values.items())
    for text, file in ((json.dumps(values), PROJECT), (toml, "/opt/config.toml")):
        try:
            assert Outcome(text, file).rule_source.presets
        except FumehoodError as error:
            assert error.cause.startswith(file)
