"""With `locked = true`, nothing of a user's lifts what the host states."""

import hashlib

import pytest

from tests.lifecycle.watch import assert_explained
from tests.machine import FUMEHOOD
from tests.service.helpers import HostPolicy, raw

pytestmark = [pytest.mark.user("member"), pytest.mark.native]

LOCK = "/etc/fumehood/policy.d/90-lock.toml"
RULES = """
[files]
deny_read = ["~/secret", "${VAULT:-~/vault}/**/*.key"]
[exec]
only = ["/usr/bin", "~/bin"]
[network]
only_hosts = ["*.listed.test:443"]
[env]
scrub = true
keep = ["KEPT_*"]
"""
FILES = {"policy.toml": RULES, "policy.d/90-lock.toml": "locked = true", "policy.d/notes.txt": "not TOML"}


@pytest.fixture
def host(lab, request):
    with HostPolicy(lab, getattr(request, "param", FILES)) as host:
        lab.serve(prefix=host.enter)
        host.run = lambda command, *flags, **options: lab.call(
            *host.enter, *lab.run_line(command, *flags), **options
        )
        host.member = lambda *words: lab.call(*host.enter, *lab.as_member(), FUMEHOOD, *words)
        yield host


def widenings(lab):
    policy = lab.file("app/mine.toml", "[network]\nalso_hosts = ['other.test']")
    engine = lab.listen(lab.outside / "docker.sock").socket.getsockname()
    return [
        ("--audit",),
        ("--only-host", "other.test"),
        ("--only-host", "a.listed.test"),
        ("--only-exec", lab.root),
        ("--keep-env", "*"),
        ("--allow-socket", engine),
        ("--docker", engine),
        ("--policy", policy),
    ]


def test_what_would_widen_it_is_refused_by_its_files_name(lab, host):
    for flags in widenings(lab):
        assert_explained(host.run("touch ran", *flags), 125, "is refused", LOCK)
    assert not (lab.root / "ran").exists()
    within = ("--only-host", "a.listed.test:443", "--only-exec", "/usr/bin/env", "--keep-env", "KEPT_KEY")
    run = host.run(f"touch ran {lab.outside}/ran", *within, "--allow-write", lab.outside)
    assert run.status == 0 and (lab.outside / "ran").exists(), run.stderr
    assert LOCK in host.member("policy", "show").stdout


@pytest.mark.parametrize("host", [{"policy.toml": RULES}], indirect=True)
def test_unlocked_they_are_taken(lab, host):
    for flags in widenings(lab):
        assert host.run("true", *flags).status == 0, flags


def test_no_variable_moves_a_deny(lab, host):
    files = [lab.file(name, "secret\n") for name in ("home/secret", "home/vault/a/b.key", "app-old/secret")]
    script = f"cat {' '.join(map(str, files))} {lab.file('home/vault/open')}"
    assert host.run(script, env={"HOME": str(lab.outside), "VAULT": str(lab.root)}).stdout == "original\n"


def test_a_users_symlink_does_not_move_an_allow(lab, host):
    tool = lab.file("home/bin/tool", "#!/bin/sh\necho ran", 0o755)
    assert host.run(str(tool)).stdout == "ran\n"
    tool.parent.symlink_to(tool.parent.rename(lab.root / "tools"))
    lab.give(tool.parent)
    assert host.run(str(tool)).status == 126


def test_a_preset_loses_what_the_host_does_not_list(lab, host):
    run = host.run(
        "echo ${ANTHROPIC_API_KEY:-scrubbed} $KEPT_KEY",
        "--preset",
        "claude",
        env={"ANTHROPIC_API_KEY": "a", "KEPT_KEY": "b"},
    )
    assert run.stdout == "scrubbed b\n" and "is left out" in run.stderr


def test_an_allowed_folder_opens_no_engine_and_no_grant_does(lab, host):
    engine, other = (lab.listen(lab.folder("home/engine") / name) for name in ("docker.sock", "other.sock"))
    script = "; ".join(
        f"socat -u /dev/null UNIX:{lab.home}/engine/{name}.sock" for name in ("docker", "other")
    )
    host.run(script, "--allow-socket", lab.home / "engine")
    assert (engine.arrivals(), other.arrivals()) == (0, 1)

    host.run("true", "--keep", "--name", "kept")
    assert_explained(host.member("grant", "kept", "--allow-socket", lab.home / "engine/docker.sock"), 2, LOCK)
    assert_explained(host.member("grant", "kept", "--only-exec", lab.root), 2, LOCK)
    assert host.member("grant", "kept", "--allow-socket", lab.home / "engine/other.sock").status == 0
    host.member("exec", "kept", "--", "sh", "-c", script)
    assert (engine.arrivals(), other.arrivals()) == (0, 1)


def test_no_ask_grant_or_host_port_adds_a_host(lab, host):
    assert_explained(host.run("true", "--private-net", "--host-port", "5432"), 125, "is refused", LOCK)
    hostile = {"private_net": True, "host_ports": ["5432"]}
    assert LOCK in raw(lab, prefix=host.enter, script="true", policy=hostile).stderr
    run = host.run("getent hosts other.test", "--ask-hosts", "--private-net", "--keep", "--name", "kept")
    assert run.status == 2 and "ask-hosts is left out" in run.stderr and "connect other.test" in run.stderr
    assert_explained(host.member("grant", "kept", "--only-host", "other.test"), 2, LOCK)
    assert host.member("grant", "kept", "--only-host", "a.listed.test:443").status == 0


def test_a_client_that_leaves_the_hosts_rules_out_gets_them_anyway(lab, host):
    files = [lab.file(name, "secret\n") for name in ("home/secret", "home/vault/a/b.key")]
    lab.file("app/tool", "#!/bin/sh\necho ran", 0o755)
    script = f"cat {files[0]} {files[1]} {lab.file('home/open')}; ./tool"
    assert raw(lab, prefix=host.enter, script=script).stdout == "original\n"
    assert LOCK in raw(lab, prefix=host.enter, script=script, policy={"audit": True}).stderr


def test_the_metric_is_the_hash_of_the_files(lab, host):
    listing = lab.call(
        *host.enter, "sh", "-c", "sha256sum /etc/fumehood/policy.toml /etc/fumehood/policy.d/*.toml"
    )
    digest = hashlib.sha256(listing.stdout.encode()).hexdigest()
    assert f'fumehood_host_policy_info{{sha256="{digest}"}} 1' in host.member("metrics").stdout
    assert 'fumehood_host_policy_info{sha256="none"} 1' in lab.fumehood("metrics").stdout


def test_a_users_file_cannot_be_locked(lab):
    assert_explained(
        lab.run("true", "--policy", lab.file("app/p.toml", "locked = true")), 125, "only the host's"
    )
