"""What `policy learn` makes of a receipt."""

import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.base.paths import is_within
from fumehood.observer.learn.learner import Lesson, learn
from fumehood.observer.learn.merge import merge
from fumehood.policy.model import Credential, Policy, RuleSource
from fumehood.policy.sources.toml_text import policy_toml
from fumehood.policy.sources.validation import validate

pytestmark = pytest.mark.native

HOME = "/home/u"
POLICY = Policy(roots=(f"{HOME}/src/app",), home=HOME, audit=True, temporary_folders=("/tmp", "/run/user/7"))
PRESETS = {
    "dev": RuleSource(
        source="preset dev", allow_write=("${XDG_CACHE_HOME:-~/.cache}/pip", "~/.npm"), private_tmp=True
    ),
    "agent": RuleSource(source="preset agent", presets=("dev",), keep_env=("KEY",)),
}


def denial(target, kind="write", rule="default: no"):
    return {"kind": kind, "target": target.replace("~", HOME), "rule": rule, "enforced": False, "by": []}


def lesson(*denials, policy=POLICY, **fields):
    receipt = {
        "session": "abc",
        "command": ["make"],
        "policy": policy.to_json(),
        "state": "exited",
        "complete": True,
        "settled": True,
        "reads_recorded": "secrets",
        **{part: [] for part in ("ran", "changed", "asks", "grants", "connected", "lookups", "listening")},
        "attached": None,
        "denied": [denial(each) if isinstance(each, str) else each for each in denials],
    }
    return learn(receipt | fields, PRESETS)


def withheld(learnt):
    return [each.entry for each in learnt.withheld]


@pytest.mark.parametrize(
    ("paths", "allowed"),
    [
        (["~/.cache/tool/a/b/1", "~/.cache/tool/c/2"], ["~/.cache/tool"]),
        (["~/.cache", "~/.cache/tool", "~/.cache/tool/1"], ["~/.cache/tool"]),
        ([f"~/.cache/{tool}/1" for tool in "abc"], [f"~/.cache/{tool}" for tool in "abc"]),
        (["~/.tool/logs/1"], ["~/.tool"]),
        (["~/.npm/_npx/1/bin/x"], ["~/.npm"]),
        (["~/.cargo/registry/a/1"], ["~/.cargo/registry"]),
        (["~/notes/2024/a.txt"], ["~/notes/2024"]),
        ([f"/srv/out/{day}/log" for day in "123"], ["/srv/out"]),
        ([f"~/src/{name}/1" for name in "abc"], [f"~/src/{name}" for name in "abc"]),
        (["/var/log/build.log", "~/.lesshst"], ["~/.lesshst", "/var/log/build.log"]),
        (["/tmp/there-before/1"], ["/tmp/there-before"]),
    ],
)
def test_writes_come_to_a_few_folders(paths, allowed):
    learnt = lesson(*paths)
    assert (list(learnt.rule_source.allow_write), learnt.withheld) == (allowed, [])
    assert not learnt.rule_source.private_tmp


def test_new_names_in_tmp_get_a_private_one():
    request = lesson("/tmp/cc1.o", "/tmp/build", "/tmp/build/a/b", "/run/user/7/lock").rule_source
    assert (request.private_tmp, request.allow_write) == (True, ())


@pytest.mark.parametrize(
    ("paths", "entry"),
    [
        (["~/.bashrc"], "~/.bashrc"),
        (["~/.ssh/authorized_keys", "~/.ssh/config"], "~/.ssh"),
        (["~/.local/bin/tool"], "~/.local/bin"),
        (["~/.config/systemd/user/a.service"], "~/.config/systemd"),
        (["/opt/tool/bin/tool"], "/opt/tool/bin"),
        (["/srv/other/.git/index"], "/srv/other/.git"),
        (["/srv/other/.envrc"], "/srv/other/.envrc"),
        (["/etc/hosts"], "/etc/hosts"),
        (["/dev/kvm"], "/dev/kvm"),
        (["~/a", "~/b", "~/c"], "~"),
        (["~"], "~"),
        (["/"], "/"),
        (["/srv/a*/1"], "/srv/a*"),
    ],
)
def test_a_hazard_is_left_to_the_reader(paths, entry):
    learnt = lesson(*paths, "/srv/out/1")
    assert (learnt.rule_source.allow_write, withheld(learnt)) == (("/srv/out",), [entry])


def test_saving_through_a_temporary_name_would_need_the_whole_folder():
    learnt = lesson("~/.gitconfig.lock", "~/.gitconfig")
    assert (learnt.rule_source.allow_write, withheld(learnt)) == ((), ["~", "~/.gitconfig"])


def test_a_folder_in_which_the_run_found_a_program_is_on_path():
    ran = [{"id": 1, "cwd": "/", "argv": ["tool"], "exe": "/srv/kit/tools/tool"}]
    learnt = lesson("/srv/kit/tools/new", "/srv/kit/log", ran=ran)
    assert (learnt.rule_source.allow_write, withheld(learnt)) == (("/srv/kit/log",), ["/srv/kit/tools"])


def test_sockets_that_run_commands_or_hold_keys_are_left_to_the_reader():
    risky = [
        "/run/docker.sock",
        "/run/user/7/bus",
        "/tmp/tmux-7/default",
        "@/tmp/.X11-unix/X0",
        "/tmp/s/agent.1",
    ]
    learnt = lesson(*(denial(each, "connect") for each in [*risky, "/run/postgresql/.s.PGSQL.5432"]))
    assert learnt.rule_source.allow_sockets == ("/run/postgresql/.s.PGSQL.5432",)
    assert withheld(learnt) == sorted(risky)


def test_the_runs_own_rules_stay_and_denies_are_not_lifted():
    policy = POLICY._replace(
        presets=("agent", "dev", "gone"),
        allow_write=(f"{HOME}/.npm", "/srv/data"),
        deny_read=(f"{HOME}/src/app/**/.env", f"{HOME}/.aws"),
        only_exec=("/usr/bin/make",),
        private_tmp=True,
        keep_env=("KEY", "MINE"),
        max_execs=9,
        sources={f"allow-write {HOME}/.npm": "preset dev", f"deny-read {HOME}/.aws": "preset gone"},
    )
    learnt = lesson(
        denial("~/.aws/config", "write", f"deny-read {HOME}/.aws"),
        denial("/usr/bin/cc", "exec", "only-exec: not on the list"),
        denial("127.0.0.1:2375", "connect"),
        denial("/srv/x/../../etc/passwd"),
        policy=policy,
    )
    assert learnt.rule_source == RuleSource(
        presets=("agent",),
        roots=("~/src/app",),
        allow_write=("/srv/data",),
        deny_read=(":roots/**/.env", "~/.aws"),
        only_exec=("/usr/bin/make", "/usr/bin/cc"),
        keep_env=("MINE",),
        max_execs=9,
    )
    assert f"Still refused, by deny-read {HOME}/.aws: write ~/.aws/config" in learnt.comments


def test_the_comments_say_what_is_in_doubt_and_name_presets():
    def says(words, *denials, **fields):
        return words in "".join(lesson(*denials, **fields).comments)

    assert says("incomplete", complete=False) and says("incomplete", settled=False)
    assert not says("incomplete")
    assert says("not an audit", "/srv/a/1", policy=POLICY._replace(audit=False))
    assert not says("not an audit", "/srv/a/1")
    assert says('presets = ["dev"] would cover ~/.cache/pip', "~/.cache/pip/http/1")
    assert not says("presets", "~/.cache/other/1")


names = st.sampled_from(
    [".cache", ".local", "bin", ".ssh", ".bashrc", "src", "a", "b", "c", "..", 'é"\n\x1b']
)
paths = st.builds(
    lambda top, parts: "/".join([top, *parts]),
    st.sampled_from([HOME, "/srv", ""]),
    st.lists(names, min_size=1),
)


@given(st.lists(paths, max_size=30))
def test_each_write_is_allowed_or_named_and_no_hazard_is_opened(targets):
    learnt = lesson(*targets)
    validate(tomllib.loads(policy_toml(*learnt)), "learnt")
    allowed = [entry.replace("~", HOME) for entry in learnt.rule_source.allow_write]
    for guarded in (".ssh/id", ".bashrc", ".local/bin/x", "bin/x", "src/app", ".cache/unseen", "unseen"):
        assert not any(is_within(f"{HOME}/{guarded}", entry) for entry in allowed)
    named = allowed + [entry.replace("~", HOME) for entry in withheld(learnt)]
    for target in targets:
        was_made_on_the_way = any(other.startswith(f"{target}/") for other in targets)
        assert ".." in target or was_made_on_the_way or any(is_within(target, entry) for entry in named)


def test_command_rules_and_their_settings_are_kept():
    rules = {"deny_commands": ("git push",), "ask_commands": ("npm publish",)}
    policy = POLICY._replace(**rules, ask_timeout=60.0, coarse_feedback=True)
    learnt = lesson(denial("/usr/bin/git", "exec", "deny-command git push"), policy=policy)
    document = tomllib.loads(policy_toml(learnt.rule_source))
    validate(document, "learnt.toml")
    assert document["exec"] == {key: list(value) for key, value in rules.items()}
    assert (document["limits"], document["feedback"]) == ({"ask_timeout": 60}, {"coarse": True})
    assert any("Still refused, by deny-command git push" in each for each in learnt.comments)


def test_audited_hosts_are_added_and_the_gateways_rules_kept():
    kept = {
        "network_enabled": False,
        "credentials": (Credential("KEY", "https://a.test/v1", "URL", "x-api-key", ""),),
        "docker_socket": "/run/engine.sock",
        "allow_buildkit": True,
    }
    targets = ("b.test:443", "127.0.0.1:5432", "10.0.0.9:80", "127.0.0.53:53", "*.test:443", "b.test/x:1")
    refused = (denial(each, "connect", "only-host: not on the list") for each in targets)
    learnt = lesson(*refused, policy=POLICY._replace(only_hosts=("a.test",), **kept))
    document = tomllib.loads(policy_toml(*learnt))
    validate(document, "learnt.toml")
    request = RuleSource().with_document(document)
    assert request.only_hosts == ("a.test", "127.0.0.1:5432", "b.test:443")
    assert withheld(learnt) == ["10.0.0.9:80", "127.0.0.53:53"]
    assert {name: getattr(request, name) for name in kept} == kept


def test_lessons_merge_into_what_any_run_needed_and_no_deny_is_dropped():
    one = RuleSource(allow_write=("~/.cache/pip", "/opt/a"), only_hosts=("a.test",), deny_read=("~/.ssh",))
    other = RuleSource(allow_write=("~/.cache", "/opt/ab"), only_hosts=("b.test",))
    merged, comments, _ = merge([Lesson(one, ["one"], []), Lesson(other, ["other"], [])])
    assert sorted(merged.allow_write) == ["/opt/a", "/opt/ab", "~/.cache"]
    assert (merged.only_hosts, merged.deny_read) == (("a.test", "b.test"), ("~/.ssh",))
    assert "differ in files.deny_read." in comments[1] and comments[-2:] == ["one", "other"]
