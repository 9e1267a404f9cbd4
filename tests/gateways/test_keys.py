"""The gateway for keys: the upstream gets the key, and the session never does."""

import json
import socket
import ssl
import subprocess
import threading
from contextlib import closing, suppress
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.gateways.variables import PLACEHOLDER
from fumehood.gateways.web import keys
from fumehood.gateways.web.relay import Mask
from fumehood.policy.model import Credential, Policy
from tests.gateways.web_bench import Bench, status_of
from tests.gateways.web_world import PRIVATE, PUBLIC, web_world

pytestmark = [pytest.mark.native, pytest.mark.privileged]
KEY = "made-up-key-0123456789"


@pytest.fixture(scope="module")
def whole_world(tmp_path_factory):
    with web_world(tmp_path_factory.mktemp("world")) as world:
        yield world


@pytest.fixture
def world(whole_world):
    whole_world.requests.clear()
    return whole_world


def gateway(world, upstream="https://site.test/v1/", **environment):
    serve = partial(keys.serve, credential=Credential("KEY", upstream, "URL"))
    return Bench(serve, Policy(), **{"KEY": KEY, "SSL_CERT_FILE": str(world.certificate), **environment})


def test_the_upstream_gets_the_key_and_cannot_hand_it_back(world):
    with gateway(world) as bench:
        answer = bench.ask(
            "GET /echo?a=..", "authorization: Bearer other", f"X-Api-Key: {PLACEHOLDER}", "A: b"
        )
    ((path, headers),) = ((each.path, each.headers) for each in world.requests)
    assert (path, headers["Host"], headers["A"]) == ("/v1/echo?a=..", "site.test", "b")
    assert headers.get_all("Authorization") == [f"Bearer {KEY}"] and PLACEHOLDER not in str(headers)
    assert answer.count("*" * len(KEY)) == 2 and KEY not in answer + json.dumps(bench.fetches)
    assert [(each["rule"], each["outcome"]) for each in bench.ended()] == [("credential KEY", "ok")]


def test_no_request_leads_elsewhere(world):
    paths = (
        "/../echo",
        "/a/%2e%2E/echo",
        "/%252e%252e/echo",
        "/..;/echo",
        "/a\\..\\echo",
        "/..",
        "*",
        "@other.test/",
    )
    lines = (
        *(f"GET {path}" for path in paths),
        "GET https://other.test/",
        "TRACE /echo",
        "CONNECT other.test:443",
    )
    with gateway(world) as bench:
        assert [status_of(bench.ask(line)) for line in lines] == [403] * len(lines)
        assert not world.requests and len(bench.denials) == len(lines)
        assert [status_of(bench.ask(f"GET {path}")) for path in ("/a..b%2Fc/echo", "/moved")] == [200, 307]
    assert [each.headers["Host"] for each in world.requests] == ["site.test"] * 2


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"upstream": "https://uncertified.test"}, "not trusted"),
        ({"SSL_CERT_FILE": ""}, "not trusted"),
        ({"SSL_CERT_FILE": "/missing"}, "cannot be read"),
        ({"KEY": f"{KEY}\nA: b"}, "cannot go in a header"),
        ({"upstream": "https://site.test:81"}, "connection refused"),
    ],
)
def test_a_failure_is_named_without_the_key(world, change, reason):
    with gateway(world, **change) as bench:
        answer = bench.ask("GET /echo")
    assert status_of(answer) == 502 and reason in answer and reason in bench.ended()[0]["outcome"]
    assert not world.requests and KEY not in answer + json.dumps(bench.fetches)


def test_a_companys_ca_need_not_follow_every_rule(world, tmp_path):
    """This one has no key usage, which Python insists on from 3.13."""
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    leaf = "-addext subjectAltName=DNS:site.test -addext basicConstraints=CA:FALSE -CA ca.pem -CAkey ca.key"
    for line in (
        "-subj /CN=ca -keyout ca.key -out ca.pem",
        f"-subj /CN=site.test -keyout a.key -out a.pem {leaf}",
    ):
        subprocess.run(
            f"openssl req -x509 {key} {line}".split(), cwd=tmp_path, check=True, capture_output=True
        )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "a.pem", tmp_path / "a.key")

    def answer_once(server):
        with suppress(ssl.SSLError), context.wrap_socket(server.accept()[0], server_side=True) as client:
            client.recv(4096)
            client.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")

    for trusted, status in ((tmp_path / "ca.pem", 204), (world.certificate, 502)):
        with socket.create_server((PUBLIC, 0)) as server:
            threading.Thread(target=answer_once, args=[server], daemon=True).start()
            upstream = f"https://site.test:{server.getsockname()[1]}"
            with gateway(world, upstream, SSL_CERT_FILE=str(trusted)) as bench, bench.connect() as client:
                client.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
                assert int(client.recv(100).split()[1]) == status


def test_events_come_as_they_are_sent(world):
    with gateway(world) as bench, closing(bench.client()) as client:
        client.request("POST", "/events")
        answer = client.getresponse()
        assert answer.read(13) == b"data: first\n\n"
        world.go_on.release()
        assert answer.read() == b"data: last\n\n"


def test_the_callers_proxy_sees_only_a_tunnel(world):
    with gateway(world, "https://inside.test", https_proxy=f"http://{PRIVATE}:3128") as bench:
        assert status_of(bench.ask("GET /echo")) == 200
    seen = [(each.path, each.headers["Authorization"]) for each in world.requests]
    assert seen == [("inside.test:443", None), ("/echo", f"Bearer {KEY}")]


@given(st.lists(st.sampled_from([KEY, KEY[:5], KEY[5:], "m", "\n"])), st.integers(1, 40))
def test_the_mask_is_the_same_however_the_answer_is_cut(parts, size):
    text, mask = "".join(parts).encode(), Mask(KEY.encode())
    pieces = [mask.piece(text[start : start + size]) for start in range(0, len(text), size)]
    assert b"".join(pieces) + mask.rest() == text.replace(KEY.encode(), b"*" * len(KEY))
