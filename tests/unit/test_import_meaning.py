"""`policy import`: a policy decides as its source does, or its header says where it does not.

What the agents decide is taken from Claude Code 2.1.358 and Codex 0.177.3.
"""

import json
import random
import re

import pytest

from fumehood.policy.importers.draft import Verdict
from tests.unit.imported import (
    HOME,
    PROJECT,
    ROOT,
    USER,
    Outcome,
    claude,
    codex,
    inline_toml,
    profile,
    reaches,
)

pytestmark = pytest.mark.native

WIDER, NARROWER, LEFT_OUT = Verdict
NETWORK_ON = 'sandbox_mode = "workspace-write"\nsandbox_workspace_write.network_access = true\n'


@pytest.mark.parametrize("decision", ["deny", "ask"])
@pytest.mark.parametrize(
    ("pattern", "stopped", "spared"),
    [
        (
            "git checkout -- *",
            "git checkout -- a; git -C d checkout -- .",
            "git checkout old; git checkout -b new",
        ),
        ("git checkout --:*", "git checkout -- a", "git checkout old; git checkout --detach"),
        ("git stash", "git stash", "git stash list"),
        ("git -c *", "git -c a=b log", "git switch -c new"),
        ("python3 -c:*", "python3 -c 1", "python3 -m pytest -c a"),
        ("git push --force*", "git push --force-with-lease; git push o -f", "git push"),
        ("git push * main", "git push origin main", "git push origin main-2; git push main"),
        ("git push * +*", "git push origin +main", "git push origin main"),
        ("git * --no-verify*", "git commit -a --no-verify", "git commit -a"),
        ("git reset --hard HEAD~1", "git reset --hard HEAD~1", "git reset --hard"),
        ("rm -rf /*", "rm -rf /srv; rm -fr /", "rm -rf build"),
        ("dd if=*", "dd if=a of=b", "dd --version"),
        ("cat *.env", "cat a/.env", "cat .env.example"),
        ("sh", "sh", "sh -c make"),
        ("make", "make", "make test"),
    ],
)
def test_a_rule_on_a_command_stops_that_command(decision, pattern, stopped, spared):
    outcome = claude(permissions={decision: [f"Bash({pattern})"]})
    assert all(map(outcome.stops, stopped.split("; ")))
    assert not any(map(outcome.stops, spared.split("; ")))
    assert not outcome.keys(WIDER)


def test_codexs_prefixes_keep_their_meaning():
    outcome = Outcome(
        'prefix_rule(["git", "checkout", "--"], "forbidden")\nprefix_rule(["rm", "*"], "forbidden")\n'
        'network_rule(host="a.test", protocol="https", decision="allow")\n'
        'network_rule(host="b.test", protocol="https", decision="deny")\n'
        'host_executable(name="git", paths=["/usr/bin/git"])',
        "/a/default.rules",
    )
    assert outcome.stops("git checkout -- a") and not outcome.stops("git checkout old")
    assert not outcome.stops("rm a")
    assert [outcome.keys(each) for each in Verdict] == [["line 2", "line 4"], ["line 3"], ["line 5"]]


@pytest.mark.parametrize(
    "rule",
    [
        *("Bash(git push :*)", "Bash(rm *:*)", "Bash(run_in_background:true)", "Bash(command:rm *)"),
        *("Bash(timeout:9)", "Read(file_path:.env)", "Bash(socat *)", "Bash(env)", "Bash(bash *rm*)"),
    ],
)
def test_what_names_no_command_or_stops_the_agent_gets_no_rule(rule):
    outcome = claude(permissions={"deny": [rule]}, sandbox={"enabled": True})
    source = outcome.rule_source
    assert source.deny_commands + source.deny_exec + source.deny_read == ()
    assert outcome.says(WIDER, "deny[0]") or outcome.says(LEFT_OUT, "deny[0]")


def claude_matches(pattern, command):
    if pattern.endswith(":*"):
        return f"{command} ".startswith(f"{pattern[:-2]} ")
    is_bare = pattern.count("*") == 1 and pattern == f"{command} *"
    return is_bare or bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), command))


def test_a_command_is_judged_as_by_claude_unless_the_header_names_its_rule():
    chance = random.Random(18)
    words = ["push", "pushy", "--", "-c", "-C", "-f", "-rf", "--force", "--force-all", ".", "/", "-m", "pip"]
    matched = 0
    for _ in range(250):
        program = chance.choice(["git", "rm", "tool", "python3", "find"])
        pattern = " ".join([program, *chance.choices([*words, "*", "-*"], k=chance.randint(1, 3))])
        pattern += chance.choice(["", "*", " *", ":*"])
        outcome = claude(permissions={"deny": [f"Bash({pattern})"]})
        alike = pattern.removesuffix(":*").replace("*", chance.choice(["", "x", "x y"])).split()[1:]
        for _ in range(12):
            arguments = alike[: chance.randint(1, 5)] + chance.choices(words, k=chance.randrange(3))
            command = " ".join([program, *arguments])
            in_claude, in_policy = claude_matches(pattern, command), outcome.stops(command)
            matched += in_claude and in_policy
            if in_claude and not in_policy:
                assert outcome.says(WIDER, "deny[0]"), (pattern, command)
            # What stands behind git's global options is the same command, as each header says.
            elif in_policy and not in_claude and not re.match("git -[cC] ", command):
                assert outcome.says(NARROWER, "deny[0]"), (pattern, command)
    assert matched > 800


def proxy(domains):
    return f"features.network_proxy = {{ enabled = true, domains = {{ {domains} }} }}"


@pytest.mark.parametrize(
    ("text", "reached"),
    [
        (proxy('"a.test" = "allow"'), "a"),
        (proxy('"A.test:8" = "allow"'), "a"),
        (proxy('"a.test" = "deny"'), ""),
        (proxy('"*" = "allow"'), "ab"),
        (
            proxy('"a.test" = "deny", "A.test" = "allow"'),
            "",
        ),
        (
            proxy('"a.test" = "allow", "*.test" = "deny"'),
            "",
        ),
        ("features.network_proxy = true", ""),
        ("features.network_proxy = false", "ab"),
        ('profile = "p"\nprofiles.p.features.network_proxy = true', ""),
    ],
)
def test_codexs_proxy_limits_an_open_network(text, reached):
    outcome = codex(NETWORK_ON + text)
    assert "".join(name for name in "ab" if reaches(outcome, f"{name}.test")) == reached
    assert reaches(outcome, "api.openai.com")


def test_codexs_proxy_opens_nothing_and_needs_a_sandbox():
    listed = proxy('"a.test" = "allow"')
    off, full = (
        codex(f'sandbox_mode = "{mode}"\n{listed}') for mode in ("workspace-write", "danger-full-access")
    )
    assert not reaches(off, "a.test") and reaches(full, "b.test")
    assert off.says(LEFT_OUT, "a.test") and full.says(LEFT_OUT, "a.test")


def test_the_proxys_domains_are_laid_over_a_profiles():
    listed = 'network = { enabled = true, domains = { "a.test" = "allow", "b.test" = "deny" } }'
    feature = '[features.network_proxy]\nenabled = true\ndomains = { "b.test" = "allow" }'
    both, alone = profile(feature, listed), profile("", listed)
    assert reaches(both, "a.test") and reaches(both, "b.test") and not reaches(both, "c.test")
    assert alone.says(NARROWER, "a.test") and not both.says(NARROWER, "a.test")
    assert not reaches(profile("[features]\nnetwork_proxy = true", "network.enabled = true"), "a.test")


def test_a_host_is_reached_as_in_the_source_unless_its_deny_is_named():
    chance = random.Random(18)
    names = ["a.test", "x.a.test", "y.x.a.test", "b.test"]
    patterns = [
        f"{star}{name}{port}" for star in ("", "*.") for name in names for port in ("", ":443", ":80")
    ]

    def covers(pattern, name, port):
        host, _, only = pattern.partition(":")
        return only in ("", str(port)) and (name.endswith(host[1:]) if "*" in host else name == host)

    for _ in range(150):
        allowed, denied = chance.sample([*patterns, "*"], 4), chance.sample([*patterns, "*"], 2)
        outcome = claude(sandbox={"network": {"allowedDomains": allowed, "deniedDomains": denied}})
        for name, port in ((name, port) for name in names for port in (80, 443)):
            is_allowed = any(covers(each, name, port) for each in allowed)
            denies = [at for at, each in enumerate(denied) if covers(each, name, port)]
            if reaches(outcome, name, port):
                assert is_allowed and all(outcome.says(WIDER, f"deniedDomains[{at}]") for at in denies)
            else:
                assert denies or not is_allowed


def test_a_profile_holds_beside_a_mode():
    text = 'default_permissions = "p"\n[permissions.p]\nextends = ":workspace"\nfilesystem."/opt/a" = "deny"'
    full, read_only = (
        codex(f'sandbox_mode = "{mode}"\n{text}') for mode in ("danger-full-access", "read-only")
    )
    assert not full.may("read", "/opt/a") and not read_only.may("read", "/opt/a")
    assert full.may("write", "a") and not read_only.may("write", "a")
    assert not reaches(full, "a.test")


@pytest.mark.parametrize(
    ("filesystem", "head", "can_commit"),
    [
        ("", 'extends = ":workspace"', False),
        ('":workspace_roots".".git" = "write"', 'extends = ":workspace"', True),
        ('":workspace_roots".".git/**" = "write"', 'extends = ":workspace"', True),
        ('":root" = "write"', "", True),
    ],
)
def test_the_header_speaks_of_commits_only_where_git_is_read_only(filesystem, head, can_commit):
    outcome = profile(filesystem, head)
    assert outcome.may("write", ".git/index") == can_commit
    assert ("commit" in outcome.text) == (":git/" in outcome.rule_source.deny_write_existing) != can_commit


def test_a_deny_is_left_out_only_for_the_project_that_it_would_hide():
    text = json.dumps({"sandbox": {"filesystem": {"denyRead": ["/srv"]}}})
    inside, elsewhere = Outcome(text, USER, ROOT), Outcome(text, USER, "/opt/app")
    assert inside.may("read", "a") and inside.says(WIDER, ROOT)
    assert elsewhere.rule_source.deny_read == ("/srv",) and not elsewhere.keys(WIDER)


def test_a_state_folder_that_was_moved_stays_in_reach():
    text = json.dumps({"permissions": {"deny": ["Read(~/.config/**)"]}})
    assert Outcome(text, USER, CLAUDE_CONFIG_DIR=f"{HOME}/.config/claude").rule_source.deny_read == ()
    assert Outcome(text, USER).rule_source.deny_read == ("~/.config",)


def test_what_restricts_nothing_is_not_called_wider():
    network = {"allowedDomains": ["a.test"], "deniedDomains": ["b.test"], "strictAllowlist": True}
    outcome = claude(
        permissions={"deny": ["WebFetch(domain:c.test)"]},
        sandbox={"allowUnsandboxedCommands": False, "autoAllowBashIfSandboxed": True, "network": network},
    )
    assert outcome.keys(WIDER) == ["sandbox.network.allowedDomains"]  # for the agent's own hosts


class Settings:
    """Random settings, in which each entry holds a name that no other does."""

    def __init__(self, seed):
        self.chance, self.names = random.Random(seed), []

    def one(self, *forms):
        count = len(self.names)
        self.names.append(f"z{chr(97 + count // 26)}{chr(97 + count % 26)}z")
        return self.chance.choice(forms).replace("@", self.names[-1])

    def some(self, *forms):
        return [self.one(*forms) for _ in range(self.chance.randrange(3))]

    def table(self, keys, values):
        return {key: self.chance.choice(values) for key in self.some(*keys)}

    def unknown(self):
        return self.table(["@"], [True, 1, "a", [], {}])

    def maybe(self, **choices):
        return {
            key: self.chance.choice(values) for key, values in choices.items() if self.chance.randrange(3)
        }

    def of_claude(self):
        paths = [
            "@",
            "./@/**",
            "/@",
            "//opt/@",
            "~/@/*",
            "~/@",
            "../@",
            "**/@.{a,b}",
            "//proc/@",
            "@?",
            "a/@/",
            "!@",
        ]
        commands = [
            "@",
            "@ *",
            "@:*",
            "@*",
            "git @ -- *",
            "* @",
            "@ * a",
            "@ | sh",
            "echo @ *",
            "@ :*",
            "@ ~",
        ]
        rules = [f"{tool}({path})" for tool in ("Read", "Edit", "Write") for path in paths]
        rules += [*(f"Bash({each})" for each in commands * 3), *["WebFetch(domain:@.test)", "mcp__@"] * 5]
        hosts = ["@.test", "*.@.test"]
        return self.unknown() | {
            "permissions": self.unknown()
            | {name: self.some(*rules) + self.some(*rules) for name in ("allow", "ask", "deny")}
            | self.maybe(blockReadsOutsideWorkingDirectories=[True, False])
            | {"additionalDirectories": self.some(*paths)},
            "sandbox": self.unknown()
            | self.maybe(enabled=[True, False])
            | {
                "filesystem": self.unknown()
                | {name: self.some(*paths) for name in ("allowWrite", "denyWrite", "allowRead", "denyRead")},
                "network": self.unknown()
                | {"allowUnixSockets": self.some("/run/@", "@")}
                | {"allowedDomains": self.some(*hosts)},
                "credentials": {
                    "files": [{"path": path, "mode": "deny"} | self.unknown() for path in self.some(*paths)],
                    "envVars": [{"name": name, "mode": "mask"} | self.unknown() for name in self.some("@")],
                },
            },
        }

    def of_codex(self):
        access = ["read", "write", "deny"]

        def network():
            return (
                self.unknown()
                | self.maybe(enabled=[True, True, False])
                | {"domains": self.table(["@.test", "**.@.test", "@*.test"], ["allow", "deny", "none"])}
                | {"unix_sockets": self.table(["/run/@", "@"], ["allow", "deny", "none"])}
            )

        def permissions(parents):
            filesystem = self.table(["/opt/@", "~/@/**", ":@", "@", "/proc/@"], access)
            filesystem |= self.maybe(**{self.chance.choice(["~", ":root", "/home"]): access})
            filesystem[":workspace_roots"] = self.table(["@", "a/@"], access) | self.table(["**/@"], ["deny"])
            roots = self.table(["/opt/@", "../@", "~/@"], [True, False])
            tables = {"filesystem": filesystem, "workspace_roots": roots, "network": network()}
            return self.unknown() | tables | {"extends": self.chance.choice(parents)}

        values = self.unknown() | self.maybe(
            sandbox_mode=["read-only", "workspace-write", "danger-full-access"]
        )
        if self.chance.randrange(2):
            profiles = {"a": permissions([":workspace", ":read-only"]), "b": permissions(["a"])}
            values |= {"default_permissions": "b", "permissions": profiles}
        elif values.get("sandbox_mode", "workspace-write") == "workspace-write":
            options = self.unknown() | self.maybe(network_access=[True, False])
            values["sandbox_workspace_write"] = options | {"writable_roots": self.some("/opt/@", "@", "~/@*")}
        return values | {"features": self.unknown() | {"network_proxy": network()}}


def test_any_settings_load_and_nothing_is_dropped_without_a_note():
    for seed in range(150):
        for agent in ("claude", "codex"):
            settings = Settings(seed)
            if agent == "claude":
                outcome = claude(USER if seed % 2 else PROJECT, **settings.of_claude())
            else:
                values = settings.of_codex().items()
                outcome = codex("\n".join(f"{key} = {inline_toml(value)}" for key, value in values))
            missing = [name for name in settings.names if name not in outcome.text]
            assert not missing, (seed, agent, outcome.text)
            assert outcome.rules.policy.roots == (ROOT,) and outcome.may("read", "")
