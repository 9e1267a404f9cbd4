"""Listed names for programs that use no proxy, judged by what reaches the servers and the name server."""

import socket
import ssl
import threading
from ipaddress import ip_address, ip_network

import pytest

from tests.agents.drivers import PROGRAMS
from tests.gateways.direct import CUT_OFF, Program, denials, listeners
from tests.gateways.web_world import NAME_SERVER, PRIVATE, PUBLIC
from tests.lab import wait_for
from tests.machine import PATIENCE

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]
EITHER_NETWORK = pytest.mark.parametrize("network", [(), ("--private-net",)], ids=["shared", "private"])


def listing(*hosts):
    return [word for host in hosts for word in ("--only-host", host)]


@pytest.mark.user("nobody", "root", "member")
@EITHER_NETWORK
def test_a_listed_name_is_reached_and_no_other_is_looked_up(lab, world, network):
    program = Program(lab, *listing("site.test:80", "site.test:443", "six.test", "private.test"), *network)
    for expression in ("get('site.test')", "get('site.test', family=10)", "get('six.test', family=2)"):
        assert program(expression) == "hello\n"
    assert program("tls('site.test', 'SITE.test')") == "hello\n"
    stand_in = program("socket.gethostbyname('site.test')")
    assert ip_address(stand_in) in ip_network("198.18.0.0/15")
    assert program("socket.create_connection(('site.test', 80)).getpeername()[1]") == 80
    assert program(f"socket.gethostbyaddr('{stand_in}')[0]") == "site.test"
    assert program("socket.getaddrinfo('site.test', 1, 2, flags=socket.AI_ADDRCONFIG)[0][4][0]") == stand_in
    wait_for(lambda: len(world.connections) == 5, "the last connection")

    assert program("get('secret.other.test')") == "no such name"
    assert program(f"get('{PUBLIC}')") == "EPERM"
    assert program("get('site.test', 2375)") == "EPERM"
    assert program("udp().sendto(b'x', ('site.test', 443))") == "EPERM"
    refused = ("get('site.test', 3128)", "get('private.test')", "get('198.18.7.7')")
    refused += ("tls('site.test', 'other.test')", "tls('site.test', None)", "get('site.test', 443)")
    assert all(program(expression) in CUT_OFF for expression in refused)
    receipt = program.end()

    assert len(world.connections) == 5
    assert set(world.asked) == {"site.test", "six.test", "private.test"}
    assert {
        target: each["hint"] for target, each in denials(receipt).items() if "allow it" in each["hint"]
    } == {
        target: f"allow it with --only-host {target}"
        for target in ("secret.other.test", f"{PUBLIC}:80", "site.test:3128", f"{PRIVATE}:80")
    }
    assert {"site.test:2375", "site.test:443", "other.test:443", "198.18.7.7:80"} < denials(receipt).keys()
    assert all(each["by"] == [1] for each in (*receipt["denied"], *receipt["fetches"], *receipt["lookups"]))
    outcomes = {each["target"]: each["outcome"] for each in receipt["connected"] if each["host"]}
    assert outcomes == {
        **dict.fromkeys(("site.test:80", "site.test:443", "six.test:80"), "connected"),
        "private.test:80": "failed",
    }
    assert receipt["complete"]


def test_a_query_reaches_no_server_whichever_it_is_sent_to_and_however(lab, world):
    program = Program(lab, *listing("*.site.test"))
    for family, server in ((2, NAME_SERVER), (2, PUBLIC), (10, "2a00:1122::53"), (10, f"::ffff:{PUBLIC}")):
        exchange = f"(s := udp({family})).sendto(query('a.site.test'), ('{server}', 53)) and s.recvfrom(512)"
        assert program(f"[(got := {exchange})[0][7], *got[1][:2]]") == [1, server, 53]
    over_tcp = (
        f"(s := socket.create_connection(('{PUBLIC}', 53))).send(b'\\0' + bytes([len(q := query('%s'))]) + q)"
    )
    assert program(f"{over_tcp % 'a.site.test'} and s.recv(512)[9]") == 1
    assert program(f"{over_tcp % 'tcp.test'} and s.recv(512)[5] & 15") == 3
    text_record = f"(s := udp()).sendto(query('a.site.test', 16), ('{NAME_SERVER}', 53)) and s.recv(512)[7]"
    assert program(text_record) == 0
    assert program("get('missing.site.test')") == "no such name"
    program(f"[udp().sendto(each, ('{NAME_SERVER}', 53)) for each in (b'junk', query('*.site.test'))]")
    # It waits for no answer, and then the session ends.
    program(f"udp().sendto(query('unawaited.test'), ('{NAME_SERVER}', 53))")
    found = denials(program.end())
    assert {"tcp.test", "unawaited.test"} < found.keys() and "--only-host" not in found["*.site.test"]["hint"]
    assert {name.removesuffix(".corp.test") for name in world.asked} == {"a.site.test", "missing.site.test"}


def test_search_domains_add_no_denial_and_carry_no_refused_name_out(lab, world):
    program = Program(lab, *listing("*.corp.test"))
    assert (program("get('db')"), program("get('other.test')")) == ("hello\n", "no such name")
    assert denials(program.end()).keys() == {"other.test"} and set(world.asked) == {"db.corp.test"}
    program = Program(lab, *listing("db"))
    assert program("get('db')") == "hello\n" and not program.end()["denied"]


def test_a_denial_names_what_was_meant_and_the_machines_own_name_is_none(lab, world):
    with open("/etc/resolv.conf", "a") as settings, open("/etc/hosts", "a") as hosts:
        settings.write("options ndots:5\n")
        hosts.write(f"{PUBLIC} pinned.test\n")
    program = Program(lab, *listing("site.test", "pinned.test"))
    assert program("socket.gethostbyname(socket.gethostname())") == "127.0.0.1"
    attempts = [program(f"get('{name}.test')") for name in ("site", "other", "a.b.corp", "pinned")]
    assert attempts == ["hello\n", "no such name", "no such name", "EPERM"]
    found = denials(program.end())
    assert found.keys() == {"other.test", "a.b.corp.test", f"{PUBLIC}:80"}
    assert "/etc/hosts gives pinned.test this address" in found[f"{PUBLIC}:80"]["hint"]


def test_a_server_may_speak_first_and_what_is_sent_at_the_very_end_arrives(lab, world):
    received = []
    with socket.create_server((PUBLIC, 2222)) as server:

        def greet():
            for _ in range(2):
                with (client := server.accept()[0]), client.makefile("rb") as stream:
                    client.sendall(b"greeting\n")
                    received.append(stream.read())

        threading.Thread(target=greet, daemon=True).start()
        script = "exec 3<>/dev/tcp/site.test/2222; head -1 <&3; exec 3>&-; echo last >/dev/tcp/site.test/2222"
        assert lab.run(["bash", "-c", script], *listing("site.test")).stdout == "greeting\n"
        wait_for(lambda: received == [b"", b"last\n"], "both connections")


def test_no_way_to_a_listed_host_takes_another_tls_name(lab, world):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(world.certificate, world.settings / "key.pem")
    names = []
    context.sni_callback = lambda _, name, __: names.append(name)
    with socket.create_server((PUBLIC, 8443)) as server:

        def handshakes():
            for _ in range(4):
                with server.accept()[0] as client, pytest.raises(OSError):
                    context.wrap_socket(client, server_side=True).close()
                    raise OSError

        (thread := threading.Thread(target=handshakes, daemon=True)).start()
        curl = "curl -sk {} --connect-to ::site.test:8443 https://{}/"
        script = ";".join(
            curl.format(way, name) for way in ("", "--noproxy '*'") for name in ("site.test", "x.test")
        )
        run = lab.run(script, *listing("site.test"))
        thread.join(PATIENCE)
    assert names == ["site.test"] * 2
    assert denials(run.receipt)["x.test:8443"]["count"] == 2


def test_curl_and_nodes_fetch_need_no_proxy_variable(lab, world):
    script = """unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY NODE_USE_ENV_PROXY
    for host in site.test other.test; do
        curl -s --noproxy '*' --cacert $NODE_EXTRA_CA_CERTS https://$host/hello || echo refused
        $NODE -e "fetch('https://$host/hello').then(r => r.text(), () => 'refused').then(console.log)"
    done"""
    environment = {"NODE_EXTRA_CA_CERTS": str(world.certificate), "NODE": str(PROGRAMS / "node")}
    run = lab.run(script, *listing("site.test"), env=environment)
    assert run.stdout.split() == ["hello", "hello", "refused", "refused"], run.stderr
    assert run.denials == {("connect", "other.test")} and len(world.requests) == 2


def test_the_callers_proxy_carries_them_and_resolves_them(lab, world):
    program = Program(lab, *listing("inside.test"), env={"https_proxy": f"http://{PRIVATE}:3128"})
    assert program("tls('inside.test', 'inside.test')") == "hello\n"
    assert [each.path for each in world.requests] == ["inside.test:443", "/hello"]


def test_the_range_is_a_setting_and_bounds_the_names(lab, world):
    program = Program(lab, "--ask-hosts", "--stand-in-range", "11.200.0.0/24", *listing("site.test"))
    assert (program("socket.gethostbyname('site.test')"), program("get('site.test')")) == (
        "11.200.0.1",
        "hello\n",
    )
    assert program("len({socket.gethostbyname(f'n{n}.test') for n in range(253)})") == 253
    assert program("get('one.more.test')") == "no such name"
    assert "at most 254 names" in denials(program.end())["one.more.test"]["rule"]
    assert set(world.asked) == {"site.test"}


def test_they_serve_no_one_outside_the_session(lab, world):
    before = listeners()
    program = Program(lab, *listing("site.test"))
    query = bytes.fromhex(program("query('forged.test').hex()"))
    assert program("get('site.test')") == "hello\n"
    ports = [(kind, int(place[10:])) for kind, place in listeners() - before if place.startswith("127.")]
    (over_udp,), over_tcp = ([port for kind, port in ports if kind == each] for each in ("udp", "tcp"))
    with socket.socket(type=socket.SOCK_DGRAM) as outsider:
        outsider.sendto(query, ("127.0.0.1", over_udp))
        answers = set()
        for port in over_tcp:
            with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
                try:
                    answers.add(connection.recv(12))
                except ConnectionResetError:
                    answers.add(b"")
        assert not program.end()["denied"] and answers == {b"", b"HTTP/1.1 403"}
        with pytest.raises(BlockingIOError):
            outsider.recv(512, socket.MSG_DONTWAIT)
