"""On an open network the record has names, and `policy learn` and `replay --policy` use them."""

import json
import select
import socket
import tomllib

import pytest

from tests.gateways.direct import Program, denials
from tests.gateways.name_server import name_server
from tests.gateways.web_world import NAME_SERVER, PRIVATE, PUBLIC, PUBLIC6, add_device
from tests.host.private_mounts import PrivateMounts
from tests.lifecycle.watch import Metrics

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]
FETCH = "curl -s site.test/hello other.test/hello six.test/hello"


def connects(receipt):
    found = (each for each in receipt["connected"] if each["protocol"] == "tcp")
    return {(each["host"], each["target"], each["outcome"]) for each in found if each["target"][-3:] != ":53"}


@pytest.mark.user("nobody", "member")
@pytest.mark.parametrize("options", ["", "use-vc"], ids=["udp", "tcp"])
def test_each_connect_has_its_name_and_its_outcome(lab, world, options):
    script = f"curl -s {PRIVATE}/hello; {FETCH} site.test:81; getent hosts secret.missing.test; true"
    run = lab.run(script, env={"RES_OPTIONS": options})
    assert run.stdout == "hello\n" * 4
    assert connects(run.receipt) == {
        (None, f"{PRIVATE}:80", "connected"),
        ("site.test", f"{PUBLIC}:80", "connected"),
        ("other.test", f"{PUBLIC}:80", "connected"),
        ("six.test", f"[{PUBLIC6}]:80", "connected"),
        ("site.test", f"{PUBLIC}:81", "failed"),
    }
    lookups = {each["name"]: (each["server"], each["addresses"]) for each in run.receipt["lookups"]}
    assert lookups["site.test"] == (NAME_SERVER, [PUBLIC]) and lookups["secret.missing.test"][1] == []
    assert "connected to site.test:80" in run.stderr
    session = run.receipt["session"]
    assert "looked up secret.missing.test" in lab.fumehood("show", session).stdout
    assert f"site.test at {PUBLIC}:80" in lab.fumehood("replay", session).stdout
    assert Metrics(lab)("lookups_total") >= len(lookups)


def test_a_bare_address_borrows_no_name_and_failures_are_counted(lab, world):
    script = f"curl -s site.test/hello; curl -s {PUBLIC}/hello; curl -sf site.test:81; curl -sf typo.test"
    run = lab.run(script)
    found = {(each["host"], each["target"]): each["failed"] for each in run.receipt["connected"]}
    assert [found[host, f"{PUBLIC}:{port}"] for host, port in ((None, 80), ("site.test", 81))] == [0, 1]
    assert "an address of site.test, which another program looked up" in run.stderr
    assert "looked up typo.test (no address)" in lab.fumehood("show", "last").stdout
    policy = lab.file("learnt.toml", lab.fumehood("policy", "learn", "last").stdout)
    assert lab.run(script, "--policy", policy).stdout == run.stdout == "hello\n" * 2


def test_a_server_of_the_sessions_choice_names_nothing(lab, world):
    with name_server(PRIVATE, {"trusted.test": PUBLIC}):
        program = Program(lab)
        program(f"(s := udp()).sendto(query('trusted.test'), ('{PRIVATE}', 53)) and s.recv(512)")
        assert program(f"get('{PUBLIC}')") == "hello\n"
        receipt = program.end()
    assert connects(receipt) == {(None, f"{PUBLIC}:80", "connected")}
    assert receipt["lookups"] == [
        {"name": "trusted.test", "server": PRIVATE, "addresses": [PUBLIC], "by": [1]}
    ]


@pytest.mark.parametrize(
    "flags", [(), ("--private-net",), ("--audit", "--only-host", "site.test:80")], ids=" ".join
)
def test_a_learnt_list_lets_the_same_run_through_and_no_other_host(lab, world, flags):
    add_device()
    fetch = f"{FETCH} --noproxy '*'"
    first = lab.run(f"{fetch}; curl -s --noproxy '*' private.test/hello", *flags)
    assert first.stdout == "hello\n" * 4
    if "--audit" in flags:
        assert denials(first.receipt).keys() == {"other.test:80", "six.test:80", "private.test:80"}
    text = lab.fumehood("policy", "learn", first.receipt["session"]).stdout
    hosts = {f"{name}.test:80" for name in ("site", "other", "six", "private")}
    assert set(tomllib.loads(text)["network"]["only_hosts"]) == hosts and f'# "{PRIVATE}:80"' in text

    policy = lab.file("learnt.toml", text)
    second = lab.run(f"{fetch} a.site.test/hello", "--policy", policy)
    assert (second.stdout, second.denials) == ("hello\n" * 3, {("connect", "a.site.test")})
    opened = lab.file("opened.toml", text.replace(f'# "{PRIVATE}', f'"{PRIVATE}'))
    verdicts = [
        lab.fumehood("replay", first.receipt["session"], "--policy", each) for each in (policy, opened)
    ]
    assert [each.status for each in verdicts] == [1, 0], verdicts
    assert "resolves to an address that is not public" in verdicts[0].stdout


@pytest.mark.parametrize(("lookups", "is_reached"), [("resolve [!UNAVAIL=return] dns", 0), ("resolve", 1)])
def test_systemd_resolveds_socket_is_closed_only_where_dns_stands_in(lab, world, lookups, is_reached):
    (world.settings / "nsswitch.conf").write_text(f"passwd: files\nhosts: files {lookups}\n")
    path = "/run/systemd/resolve/io.systemd.Resolve"
    with (
        PrivateMounts("mount -t tmpfs none /run; mkdir -p /run/systemd/resolve") as mounts,
        socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as resolved,
    ):
        resolved.bind(inside := f"/proc/{mounts.pid}/root{path}")
        resolved.listen()
        assert lab.call("chmod", "666", inside).status == 0
        line = lab.run_line(f"socat -u /dev/null UNIX:{path}", "--receipt", lab.top / "receipt")
        assert lab.call(*mounts.enter, *line).status == (not is_reached)
        assert len(select.select([resolved], [], [], 0)[0]) == is_reached
    assert not json.loads((lab.top / "receipt").read_text())["denied"]
