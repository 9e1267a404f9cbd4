"""--only-host and --no-network refuse direct IP traffic. All of it happens in a network namespace."""

import ctypes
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
            *(f"{FAR}:80", f"[{FAR6}]:80", "127.0.0.1:6000", "[::1]:6000", "[::]:6000", f"{FAR}:7000", "ICMP")
        }
        outcomes, run = attempt(lab, snippets)
        assert reached() == set(PLACES)
        assert {outcomes[name] for name in SPELLINGS} == {"ok"}
        assert not run.denials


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
