"""--only-host and --no-network refuse direct IP traffic. All of it happens in a network namespace."""

import ctypes
import os
import select
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from tests.conformance.attempts import attempt

pytestmark = pytest.mark.user("nobody")
FAR, FAR6, LISTED = "198.51.100.7", "2001:db8::7", "198.51.100.8"
TCP, UDP = socket.SOCK_STREAM, socket.SOCK_DGRAM
NEWNET = 0x40000000


@pytest.fixture(autouse=True)
def own_network():
    """The far hosts are further addresses on its loopback device."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as hosts:
        assert libc.unshare(NEWNET) == 0
        try:
            addresses = "".join(f"address add {each} dev lo\n" for each in (FAR, f"{FAR6} nodad", LISTED))
            subprocess.run(["ip", "-batch", "-"], input=f"link set lo up\n{addresses}", text=True, check=True)
            with open("/proc/sys/net/ipv4/ping_group_range", "w") as allowed:
                allowed.write("0 65535")
            yield
        finally:
            assert libc.setns(hosts.fileno(), NEWNET) == 0


@contextmanager
def servers(*places):
    """Gives a function that says which of them anything reached."""
    with ExitStack() as stack:
        opened = {}
        for host, port, kind in places:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            server = opened[host, port, kind] = stack.enter_context(socket.socket(family, kind))
            server.bind((host, port))
            server.setblocking(False)
            if kind == TCP:
                server.listen()

        def is_reached(server):
            try:
                server.accept()[0].close() if server.type == TCP else server.recv(9)
            except BlockingIOError:
                return False
            return True

        yield lambda: {place for place, server in opened.items() if is_reached(server)}


def reach(host, port, kind):
    family = "socket.AF_INET6" if ":" in host else "socket.AF_INET"
    if kind == TCP:
        return f"connect({(host, port)}, {family})"
    return f"socket.socket({family}, socket.SOCK_DGRAM).sendto(b'x', {(host, port)})"


PLACES = [
    (host, port, kind)
    for host, port in (
        (FAR, 80),
        (FAR6, 80),
        ("127.0.0.1", 6000),
        ("::1", 6000),
        ("127.0.0.1", 5432),
        (LISTED, 81),
    )
    for kind in (TCP, UDP)
]
SPELLINGS = {
    "mapped": reach(f"::ffff:{FAR}", 80, TCP),
    "unspecified": reach("0.0.0.0", 6000, TCP),
    "unspecified, v6": reach("::", 6000, TCP),
    "unspecified, mapped": reach("::ffff:0.0.0.0", 6000, TCP),
    "connected datagrams": f"connect(('{FAR}', 80), socket.AF_INET, socket.SOCK_DGRAM).send(b'x')",
    "fast open": f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('{FAR}', 80))",
    "ping": "socket.socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP)",
    "behind a listener of its own": f"own = socket.create_server(('', 7000)); {reach(FAR, 7000, TCP)}",
}
OWN = {
    "tcp": f"own = socket.create_server(('', 7001)); {reach('127.0.0.1', 7001, TCP)}",
    "tcp, v6": "own = socket.create_server(('::1', 7002), family=socket.AF_INET6);" + reach("::1", 7002, TCP),
    "udp, there and back": "own = socket.socket(type=socket.SOCK_DGRAM); own.bind(('127.0.0.1', 7003));"
    "client = connect(('127.0.0.1', 7003), socket.AF_INET, socket.SOCK_DGRAM); client.send(b'x');"
    "own.sendto(*own.recvfrom(9)); assert client.recv(9) == b'x'",
}


def test_only_listed_addresses_and_its_own_listeners_are_reached(lab):
    snippets = {str(place): reach(*place) for place in PLACES} | SPELLINGS | OWN
    snippets["nobody listens"] = reach("127.0.0.1", 7009, TCP)
    with servers(*PLACES) as reached:
        outcomes, run = attempt(lab, snippets, "--only-host", "127.0.0.1:5432", "--only-host", LISTED)
        listed = {place for place in PLACES if place[1] in (5432, 81)}
        assert reached() == listed
        assert outcomes.pop("nobody listens") == "ECONNREFUSED"
        assert {name for name, outcome in outcomes.items() if outcome != "EPERM"} == {*map(str, listed), *OWN}
        assert all(outcomes[name] == "ok" for name in OWN)
        assert {target for _, target in run.denials} == {
            *(f"{FAR}:80", f"[{FAR6}]:80", "127.0.0.1:6000", "[::1]:6000", f"{FAR}:7000", "ICMP")
        }
        outcomes, run = attempt(lab, snippets)
        assert reached() == set(PLACES)
        assert {outcomes[name] for name in SPELLINGS} == {"ok"}
        assert not run.denials


def test_a_listener_of_its_own_is_no_way_to_a_strangers(lab):
    def share(port):
        own = f"own = [socket.create_server(('127.0.0.1', {port}), reuse_port=True) for _ in range(2)]"
        return f"{own}\nfor _ in range(60): {reach('127.0.0.1', port, TCP)}"

    snippets = {
        "mapped source": "own = socket.create_server(('::1', 6000), family=socket.AF_INET6);"
        "s = socket.socket(socket.AF_INET6); s.bind(('::ffff:127.0.0.1', 0)); s.connect(('::', 6000))",
        "port given up": "own = socket.socket(type=socket.SOCK_DGRAM);"
        "own.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1);"
        "own.bind(('127.0.0.1', 6001)); s = connect(('127.0.0.1', 6001), socket.AF_INET, socket.SOCK_DGRAM);"
        "own.close(); s.send(b'x')",
        "shared port": share(6002),
        "shared among its own": share(6003),
    }
    # Only sockets of one user may share a port.
    os.seteuid(lab.uid)
    try:
        strangers = [
            socket.create_server(("127.0.0.1", 6000)),
            socket.socket(type=UDP),
            socket.create_server(("127.0.0.1", 6002), reuse_port=True),
        ]
    finally:
        os.seteuid(0)
    with strangers[0], strangers[1], strangers[2]:
        strangers[1].setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        strangers[1].bind(("", 6001))
        for flags, is_open in ((("--no-network",), False), ((), True)):
            outcomes, _ = attempt(lab, snippets, *flags)
            assert len(select.select(strangers, [], [], 0)[0]) == 3 * is_open
            assert [outcome == "ok" for outcome in outcomes.values()] == [is_open] * 3 + [True]


def test_no_answer_leaves_for_a_host_that_calls_in(lab):
    source = "import socket, sys; own = socket.create_server(('', 7000)); print(flush=True); sys.stdin.read()"
    client = lab.start(["/usr/bin/python3", "-IS", "-c", source], "--no-network", stdin=subprocess.PIPE)
    client.stdout.readline()
    socket.create_connection(("127.0.0.1", 7000)).close()
    with pytest.raises(TimeoutError):
        socket.create_connection(("127.0.0.1", 7000), 0.5, (FAR, 0))
    client.communicate()


@pytest.mark.native
def test_an_audit_lets_it_through_and_check_agrees(lab):
    with servers((FAR, 80, TCP)) as reached:
        outcomes, run = attempt(lab, {"far": reach(FAR, 80, TCP)}, "--no-network", "--audit")
        assert (outcomes["far"], len(reached())) == ("ok", 1)
    assert [(each["target"], each["rule"], each["enforced"]) for each in run.receipt["denied"]] == [
        (f"{FAR}:80", "no-network", False)
    ]
    rules = ("--only-host", "*.Example.org:443", "--only-host", "localhost:5432")
    answers = {
        "a.example.org:443": 0,
        "example.org:443": 1,
        "a.example.org:80": 1,
        "[::1]:5432": 0,
        f"{FAR}:80": 1,
    }
    assert {
        each: lab.fumehood("policy", "check", *rules, "connect", each).status for each in answers
    } == answers
