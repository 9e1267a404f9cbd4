"""The proxy's decisions and its HTTP, judged by what reaches the servers behind it."""

import hashlib
import json
import os
import socket
from contextlib import ExitStack, closing
from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.gateways.http import HttpError
from fumehood.gateways.web import proxy, server
from fumehood.gateways.web.addresses import parse_authority
from fumehood.gateways.web.parent_proxy import parent_proxy
from fumehood.policy.hosts import is_public
from fumehood.policy.model import Policy
from tests.gateways.web_bench import Bench, status_of
from tests.gateways.web_world import PRIVATE, PUBLIC, web_world

pytestmark = [pytest.mark.native, pytest.mark.privileged]
UNROUTED = "11.22.33.45"
HELLO = "GET /hello HTTP/1.0\r\n\r\n"


@pytest.fixture(scope="module")
def whole_world(tmp_path_factory):
    with web_world(tmp_path_factory.mktemp("world")) as world:
        yield world


@pytest.fixture
def world(whole_world):
    whole_world.requests.clear()
    return whole_world


def listing(*hosts, environment=None, **rules):
    return Bench(proxy.serve, Policy(only_hosts=hosts, **rules), **environment or {})


def both_ways(bench, authority):
    return bench.ask(f"GET http://{authority}/hello"), bench.send(
        f"CONNECT {authority} HTTP/1.0\r\n\r\n{HELLO}"
    )


@pytest.mark.parametrize(
    ("authority", "too_little", "enough"),
    [
        ("other.test:80", ["site.test"], ["other.test"]),
        ("SITE.test.:80", ["site.test:443"], ["site.test:80"]),
        ("a.site.test:80", ["site.test"], ["*.site.test"]),
        (f"{PUBLIC}:80", ["site.test"], [PUBLIC]),
        ("private.test:80", ["private.test", f"{PRIVATE}:81"], ["private.test", f"{PRIVATE}:80"]),
        ("link.test:80", ["link.test"], ["link.test", "169.254.7.7"]),
        ("loop.test:80", ["loop.test"], ["loop.test", "localhost:80"]),
        *(
            (f"{odd}:80", ["0x7f.0x1"], ["127.0.0.1"])
            for odd in ("0x7f.0x1", "2130706433", "[::ffff:7f00:1]")
        ),
    ],
)
def test_a_host_is_reached_only_when_it_is_listed(world, authority, too_little, enough):
    with listing(*too_little) as bench:
        for answer in both_ways(bench, authority):
            assert status_of(answer) == 403 and "only-host" in answer.splitlines()[0]
            assert "allow it with --only-host" in answer
    assert not world.requests and len(bench.denials) == 2
    with listing(*enough) as bench:
        assert all(answer.endswith("hello\n") for answer in both_ways(bench, authority))
    assert [each["outcome"] for each in bench.ended()] == ["ok", "ok"] and not bench.denials


def test_of_several_addresses_it_takes_one_that_is_allowed_and_answers(world, monkeypatch):
    look_up = socket.getaddrinfo
    several = [each for address in ("127.0.0.1", UNROUTED, PUBLIC) for each in look_up(address, 0)]
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda name, *rest: several if name == "site.test" else look_up(name, *rest)
    )
    with listing("site.test") as bench:
        both_ways(bench, "site.test:80")
    assert [each.address for each in world.requests] == [PUBLIC] * 2


def test_an_unlisted_name_is_not_looked_up(world, monkeypatch):
    asked, look_up = [], socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda name, *rest: asked.append(name) or look_up(name, *rest))
    with listing("site.test") as bench:
        both_ways(bench, "other.test:80")
        both_ways(bench, "site.test:80")
    assert "site.test" in asked and "other.test" not in asked


@pytest.mark.parametrize("audit", [False, True])
def test_no_rule_opens_dockers_ports(world, audit):
    with listing("site.test:2375", audit=audit) as bench:
        assert all("no Docker ports" in answer for answer in both_ways(bench, "site.test:2375"))
    assert not world.requests


def test_an_audit_records_and_lets_pass(world):
    with listing(network_enabled=False, audit=True) as bench:
        assert bench.ask("GET http://private.test/hello").endswith("hello\n")
    assert [(each[1], each[4]) for each in bench.denials] == [
        ("private.test:80", False),
        (f"{PRIVATE}:80", False),
    ]


def test_coarse_feedback_names_no_rule(world):
    with listing("site.test", coarse_feedback=True) as bench:
        answer = bench.ask("CONNECT other.test:443")
    assert status_of(answer) == 403 and "only-host" not in answer and "only-host" in bench.denials[0][2]


def test_each_request_on_a_connection_is_judged_and_host_is_ours(world):
    request = "GET http://{}/hello?token=private HTTP/1.1\r\nHost: other.test\r\n\r\n"
    with listing("site.test") as bench:
        answers = bench.send("".join(map(request.format, ("site.test", "site.test", "other.test"))))
    assert answers.count("hello\n") == 2 and answers.count("HTTP/1.1 403") == 1
    assert [each.headers.get_all("Host") for each in world.requests] == [["site.test"]] * 2
    assert "private" not in json.dumps(bench.fetches)


def test_a_body_has_one_length(world):
    head = "POST http://site.test/echo HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n"
    head += "Transfer-Encoding: chunked\r\n"
    with listing("site.test") as bench:
        answer = bench.send(f"{head}Connection: transfer-encoding\r\n\r\n3\r\nabc\r\n0\r\n\r\n")
    assert hashlib.sha256(b"abc").hexdigest() in answer and "Content-Length" not in world.requests[0].headers


def test_large_bodies_pass_whole_and_are_counted(world):
    data = os.urandom(8 << 20)
    (world.files / "large").write_bytes(data)
    with listing("site.test") as bench, closing(bench.client()) as client:
        client.request("POST", "http://site.test/echo", data, {"Expect": "100-continue"})
        assert json.load(client.getresponse())["digest"] == hashlib.sha256(data).hexdigest()
        client.request("GET", "http://site.test/large")
        assert client.getresponse().read() == data
    up, down = bench.ended()
    assert 0 < up["sent"] - len(data) < 1000 and 0 < down["received"] - len(data) < 1000


def test_an_answer_is_streamed_and_what_is_open_at_the_end_is_logged(world):
    with listing("site.test") as bench, closing(bench.client()) as client:
        client.request("GET", "http://site.test/events")
        assert client.getresponse().readline() == b"data: first\n"
    world.go_on.release()
    (end,) = bench.ended()
    assert end["outcome"].startswith("failed: ") and end["received"] > 0


def test_a_websocket_passes(world):
    with listing("site.test") as bench:
        head = "GET http://site.test/socket HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket"
        answer = bench.send(f"{head}\r\n\r\nping\n")
    assert status_of(answer) == 101 and answer.endswith("PING\n")


def test_failures_are_logged(world):
    with listing("site.test", "missing.test") as bench:
        assert [status_of(bench.ask(f"CONNECT {each}")) for each in ("site.test:81", "missing.test:80")] == [
            502
        ] * 2
    outcomes = [each["outcome"] for each in bench.ended()]
    assert outcomes == ["failed: connection refused", "failed: the name does not resolve"]


def test_nothing_goes_out_unlogged(world):
    with listing("site.test") as bench:
        bench.can_log = False
        assert [status_of(each) for each in both_ways(bench, "site.test:80")] == [503, 503]
    assert not world.requests


def test_bad_requests_get_an_answer_and_reach_nothing(world):
    lines = (
        "GET /hello",
        "GET http://site.test@other.test/",
        "GET ftp://site.test/",
        "CONNECT site.test",
        "\xff",
    )
    with listing("site.test") as bench:
        assert [status_of(bench.ask(line)) for line in lines] == [400] * len(lines)
        assert status_of(bench.ask("GET http://site.test/hello", "A: " + "a" * 70_000)) == 431
        assert not world.requests
        assert status_of(bench.ask("GET http://site.test/hello", "A: " + "a" * 60_000)) == 200


def test_connections_are_capped(world, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 8)
    with listing("site.test") as bench, ExitStack() as stack:
        *_, last, excess = (stack.enter_context(bench.connect()) for _ in range(9))
        assert status_of(excess.recv(1000)) == 503
        last.sendall(b"GET http://site.test/hello HTTP/1.0\r\n\r\n")
        assert status_of(last.recv(1000)) == 200


def test_it_chains_to_the_callers_proxy(world):
    outer = f"http://me:p%40ss@{PRIVATE}:3128"
    environment = {"http_proxy": outer, "HTTPS_PROXY": outer, "NO_PROXY": "x.test, .site.test"}
    with listing("inside.test", "*.site.test", "loop.test", environment=environment) as bench:
        assert both_ways(bench, "inside.test:80")[1].endswith("hello\n")
        assert all(answer.endswith("hello\n") for answer in both_ways(bench, "a.site.test:80"))
        for refused in ("other.test:80", "loop.test:80"):
            assert [status_of(each) for each in both_ways(bench, refused)] == [403, 403]
    assert [(each.path, each.headers["Proxy-Authorization"]) for each in world.requests] == [
        ("http://inside.test/hello", "Basic bWU6cEBzcw=="),
        ("inside.test:80", "Basic bWU6cEBzcw=="),
        *[("/hello", None)] * 3,
    ]


def test_a_proxy_that_cannot_be_used_is_not_bypassed(world):
    with listing("site.test", environment={"ALL_PROXY": f"socks5://me:secret@{PRIVATE}"}) as bench:
        answer = bench.ask("CONNECT site.test:80")
    assert status_of(answer) == 502 and "secret" not in answer + json.dumps(bench.fetches)


@pytest.mark.parametrize(
    ("exception", "spared", "chained"),
    [
        ("a.test", "x.a.test", "xa.test"),
        ("*.a.test:443", "x.a.test", "b.test"),
        ("10.0.0.0/8", PRIVATE, PUBLIC),
    ],
)
def test_no_proxy(exception, spared, chained):
    environment = {"https_proxy": "outer.test:3128", "no_proxy": exception}
    assert not parent_proxy(environment, "https", spared, 443)
    assert parent_proxy(environment, "https", chained, 443)[:2] == ("outer.test", 3128)


def test_an_address_is_no_more_public_in_another_form():
    forms = ("{}", "::ffff:{}", "64:ff9b::{}")
    assert all(is_public(ip_address(form.format(PUBLIC))) for form in forms)
    for inner in ("127.0.0.1", PRIVATE, "169.254.7.7", "0.0.0.0", "100.64.0.1", "224.0.0.1"):
        assert not any(is_public(ip_address(form.format(inner))) for form in (*forms, "::{}"))
    assert not any(
        is_public(ip_address(each)) for each in ("::", "::1", "fd00::1", "fec0::1", "2002:7f00:1::")
    )


@given(st.text("0179afx.:[]@%/ \n-", max_size=14))
def test_an_authority_is_refused_or_has_one_reading(text):
    try:
        name, port = parse_authority(text, 80)
    except HttpError:
        return
    assert parse_authority(f"[{name}]:{port}" if ":" in name else f"{name}:{port}") == (name, port)
    assert not set(name) & set("@%/ \n[]")
