"""Settings of the kinds that people publish, imported and run in a home that has been lived in."""

import json

import pytest

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]

PATHS = [
    *("./.env", "./.env.*", "**/*.pem", "./secrets/**", "~/.ssh/**", "~/.aws/**", "~/.claude/**", "~/.*"),
    *("//proc/**", "//proc/*/environ", "//proc/**/environ", "//sys/**", "//dev/**", "//dev/tty*", "//tmp/**"),
    *("//usr/**", "//bin/**", "//lib/**", "//etc/shadow", "//mnt/**", "//Users/a/**", "C:\\Users\\**"),
]
CODEX = """
default_permissions = "work"
features.network_proxy = { enabled = true, domains = { "**.a.test" = "allow" } }
[permissions.work]
extends = ":workspace"
network.enabled = true
filesystem = { "~" = "deny", "/proc" = "deny", "/dev" = "deny", "/tmp" = "deny", "~/absent" = "write" }
"""


READ_LISTS = {
    "home/.claude/settings.json": json.dumps(
        {
            "permissions": {"blockReadsOutsideWorkingDirectories": True},
            "sandbox": {
                "filesystem": {
                    "denyRead": ["~/", "~/notes/private"],
                    "allowRead": ["~/notes", "~/lib/**", "~/absent", "~/.."],
                    "allowWrite": ["~/out", "~"],
                }
            },
        }
    ),
    "home/.codex/config.toml": """
        default_permissions = "work"
        [permissions.work]
        workspace_roots."~/lib" = true
        [permissions.work.filesystem]
        ":minimal" = "read"
        ":workspace_roots" = "read"
        "~/notes" = "read"
        "~/notes/private" = "deny"
        "~/absent" = "read"
        "~/out" = "write"
    """,
}


def imported(lab, name, text):
    lab.file("home/.ssh/id_ed25519")
    lab.file("home/.aws/credentials")
    lab.file("app/.env")
    script = "git init -q && echo old >a && git add a && git -c user.name=a -c user.email=a@a commit -qm a"
    assert lab.call("sh", "-c", f"{script} && git branch old", **lab.as_user()).status == 0
    run = lab.fumehood("policy", "import", lab.file(name, text), **lab.as_user())
    assert run.status == 0, run.stderr
    return lab.file("imported.toml", run.stdout)


def test_claudes_settings_start_and_refuse_only_what_they_name(lab):
    deny = [f"Read({path})" for path in (*PATHS, "../*", f"/{lab.top}/ap*")]
    deny += ["Edit(//dev/**)", "Edit(//proc/**)", "Edit(//etc/**)", "Bash(sudo *)", "Bash(git checkout -- *)"]
    folders = ["../absent", "/Users/a/notes"]
    settings = {"permissions": {"deny": deny, "additionalDirectories": folders}}
    policy = imported(lab, "app/.claude/settings.json", json.dumps(settings))
    script = "git checkout -q old; git checkout -qb new; echo new >a; git checkout -- a; cat .env ~/.aws/* a"
    run = lab.run(script, "--policy", policy)
    assert (run.stdout, (lab.root / "a").read_text()) == ("new\n", "new\n"), run.stderr
    assert (lab.root / ".git/HEAD").read_text() == "ref: refs/heads/new\n"
    assert [target for action, target in run.denials if action == "exec"] == ["git checkout -- a"]
    # The record is judged again as the session judged it.
    assert "git (checkout -- *)" in lab.fumehood("replay", "last", "--policy", policy).stdout


def test_codexs_settings_start_with_the_proxys_hosts(lab):
    policy = imported(lab, "home/.codex/config.toml", CODEX)
    run = lab.run("echo new >a; cat ~/.aws/credentials; touch .git/b", "--policy", policy)
    assert (run.stdout, (lab.root / "a").read_text()) == ("", "new\n"), run.stderr
    assert not (lab.root / ".git/b").exists()
    checks = [("policy", "check", "connect", f"{name}.test:443", "--policy", policy) for name in "ab"]
    assert [lab.fumehood(*each, **lab.as_user()).status for each in checks] == [0, 1]


@pytest.mark.parametrize("name", READ_LISTS)
def test_a_read_list_hides_the_home_and_spares_what_it_names(lab, name):
    files = ["diary", "notes/a", "notes/private/a", "lib/a", "lib-old/a", "out/a"]
    paths = [lab.file(f"home/{each}", f"{each}\n") for each in files]
    policy = imported(lab, name, READ_LISTS[name])
    script = f"cat a; cd; cat {' '.join(files)} .aws/credentials; echo new | tee notes/a lib/a out/a >&2"
    run = lab.run(script, "--policy", policy)
    assert run.stdout.split() == ["old", "notes/a", "lib/a", "out/a"], run.stderr
    assert [each for each, path in zip(files, paths, strict=True) if path.read_text() == "new\n"] == ["out/a"]
    assert ("read", str(paths[0])) in run.denials
