"""--private-net: a loopback of the session's own, and the ports that join it to the host's."""

import select
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.agents.drivers import PROGRAMS
from tests.gateways.direct import Program, denials, helpers_of, listeners
from tests.gateways.web_world import PRIVATE, PUBLIC, PUBLIC6, add_device
from tests.lab import wait_for
from tests.machine import FUMEHOOD, PATIENCE
from tests.upgrades.agent import hook_event

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]
WAYS_OUT = {"open": (), "listed": ("--only-host", "site.test"), "none": ("--no-network",)}
EACH_WAY_OUT = pytest.mark.parametrize("rules", WAYS_OUT.values(), ids=WAYS_OUT)


def talk(address, port):
    with socket.create_connection((address, port), PATIENCE) as connection:
        connection.sendall(b"!")
        return connection.recv(100).decode()


@pytest.mark.user("nobody", "root", "member")
@EACH_WAY_OUT
def test_two_sessions_have_a_port_3000_each(lab, world, rules):
    before = listeners()
    one, two = (Program(lab, "--private-net", *rules) for _ in range(2))
    assert (one("serve('127.0.0.1', 3000, 'one')"), two("serve('::1', 3000, 'two')")) == (3000, 3000)
    assert (one("talk('localhost', 3000)"), two("talk('localhost', 3000)")) == ("one!", "two!")
    ports = {"one!": one.published(3000), "two!": two.published(3000)}
    assert all(
        talk(address, port) == text for text, port in ports.items() for address in ("127.0.0.1", "::1")
    )
    added = {("tcp", f"{address}:{port}") for port in ports.values() for address in ("127.0.0.1", "[::1]")}
    assert listeners() - before == added and 3000 not in ports.values()
    # Neither the other session's server, nor any of the host's.
    assert {one(f"talk('127.0.0.1', {port})") for port in (ports["two!"], 80)} == {"ECONNREFUSED"}
    assert one("get('site.test')") == ("no such name" if "--no-network" in rules else "hello\n")

    assert [each["session"] for each in lab.json("ls", "--port", ports["one!"])] == [one.id]
    address = f"127.0.0.1:{ports['one!']}"
    assert address in one(f"sh('{FUMEHOOD} context')") and address in lab.fumehood("context", one.id).stdout
    receipt = one.end()
    assert [each["published"] for each in receipt["listening"]] == [address]
    assert denials(receipt).keys() <= {"site.test"} and f"published at {address}" in one.said
    assert "--host-port 80" in lab.fumehood("show", one.id).stdout
    assert f"port 3000 is at {address}" in lab.fumehood("replay", one.id).stdout
    two.end()
    assert listeners() == before


def test_a_sign_ins_port_keeps_its_number_and_is_given_back(lab, world):
    program = Program(lab, "--private-net", "--no-network")
    chosen = program("serve('127.0.0.1', 0, 'signed in')")
    program(
        "serve('127.0.0.1', 1455, 'signed in'), serve('0.0.0.0', 3000, 'dev'), serve('127.0.0.9', 3001, '')"
    )
    assert [program.published(port) for port in (chosen, 1455)] == [chosen, 1455]
    assert talk("localhost", chosen) == talk("localhost", 1455) == "signed in!"
    assert talk("localhost", program.published(3001)) == "!"
    told = lab.fumehood("exec", program.id, "--", FUMEHOOD, "hook", "claude", input=hook_event("PostToolUse"))
    assert "port 1455 at 127.0.0.1:1455" in told.stdout

    dev = program.published(3000)
    with socket.create_connection(("127.0.0.1", 1455), PATIENCE) as last_page:
        wait_for(lambda: program("sh('ss -Htn sport = 1455')"), "the connection to be accepted")
        program("stop(1455), stop(3000)")
        wait_for(
            lambda: not {("tcp", f"127.0.0.1:{port}") for port in (1455, dev)} & listeners(),
            "the ports",
        )
        last_page.sendall(b"?")
        assert last_page.recv(100) == b"signed in?"
    assert "1455" not in program(f"sh('{FUMEHOOD} context')")
    program("serve('::', 3000, 'restarted')")
    assert program.published(3000) == dev and talk("127.0.0.1", dev) == "restarted!"


@pytest.mark.user("nobody", "member")
def test_publish_fixes_the_port_and_a_taken_one_stops_the_start(lab, world):
    flags = ("--private-net", "--publish", "13000:3000", "--publish", "3001")
    for address, family in (
        ("127.0.0.1", socket.AF_INET),
        ("::1", socket.AF_INET6),
        ("0.0.0.0", socket.AF_INET),
    ):
        with socket.create_server((address, 13000), family=family):
            run = lab.run("touch ran", *flags)
        assert run.status == 125 and "port 13000, which is already in use" in run.stderr
    assert not (lab.root / "ran").exists() and not any(lab.state.glob("live/*.lock"))
    if lab.user != "nobody":
        assert "only root" in lab.run("true", "--private-net", "--publish", "81:3000").stderr

    program = Program(lab, *flags)
    program("serve('::1', 3000, 'a'), serve('0.0.0.0', 3001, 'b')")
    assert (talk("127.0.0.1", 13000), talk("::1", 3001)) == ("a!", "b!")
    with pytest.raises(ConnectionRefusedError):
        talk(PUBLIC, 3001)
    assert {each["published"] for each in program.end()["listening"]} == {"127.0.0.1:13000", "127.0.0.1:3001"}


@EACH_WAY_OUT
def test_a_host_port_is_let_in_and_no_other(lab, world, rules):
    with ExitStack() as stack:
        closed = [stack.enter_context(socket.create_server(("127.0.0.1", 6000)))]
        for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
            closed.append(stack.enter_context(socket.socket(family, socket.SOCK_DGRAM)))
            closed[-1].bind((address, 6000))
        add_device()
        program = Program(
            lab, "--private-net", "--host-port", "80", *rules, *(("--only-host", "localhost") * bool(rules))
        )
        assert program("get('127.0.0.1')") == program("get('::1')") == "hello\n"
        assert program("talk('127.0.0.1', 6000)") == "ECONNREFUSED"
        # Through the device that leads out, and through the proxy.
        for family, address in ((2, "127.0.0.1"), (10, "::1"), (2, "192.0.0.1"), (2, "0.0.0.0")):
            bound = f"(s := udp({family})).setsockopt(1, socket.SO_BINDTODEVICE, b'eth0')"
            program(f"{bound} or s.sendto(b'x', ('{address}', 6000))")
        program(
            "sh('curl -s -m 9 --noproxy nothing http://127.0.0.1:6000 http://0.0.0.0:6000 http://loop.test:6000')"
        )
        assert program("get('localhost')") == "hello\n"
        receipt = program.end()
        assert not select.select(closed, [], [], 0)[0]
    (fetch,) = receipt["fetches"]
    assert (fetch["host"], fetch["port"], fetch["count"], fetch["by"]) == ("localhost", 80, 3, [1])
    if rules:
        assert denials(receipt)["127.0.0.1:6000"]["hint"] == "allow it with --host-port 6000"
        assert any("--host-port" in each["text"] for each in receipt["gaps"] if each["code"] == "no-effect")


@pytest.mark.user("nobody", "root", "member")
def test_the_way_out_has_both_families_and_neither_end_has_privilege(lab, world):
    add_device()
    program = Program(lab, "--private-net")
    assert program("get('site.test')") == program("get('six.test')") == "hello\n"
    assert [each.address for each in world.requests] == [PUBLIC, PUBLIC6]
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind((PRIVATE, 6000))
        server.settimeout(PATIENCE)
        program(f"udp().sendto(b'datagram', ('{PRIVATE}', 6000))")
        assert server.recv(100) == b"datagram"
    assert program("socket.socket(socket.AF_PACKET, socket.SOCK_RAW)") == "EPERM"
    assert "not permitted" in program("sh('ip link set eth0 down 2>&1')")
    (pasta,) = helpers_of(lab, program.id, "passt", "pasta")
    assert Path(f"/proc/{pasta}/status").read_text().partition("Uid:")[2].split()[0] != "0"
    connected = {(each["host"], each["target"], each["outcome"]) for each in program.end()["connected"]}
    assert {
        ("site.test", f"{PUBLIC}:80", "connected"),
        ("six.test", f"[{PUBLIC6}]:80", "connected"),
    } < connected


def test_a_listed_address_and_a_kept_key_work_there(lab, world):
    table = 'variable = "KEY"\nupstream = "http://localhost"\nbase_url_variable = "BASE"'
    policy = lab.file("policy.toml", f"[network]\nprivate = true\n[[network.credentials]]\n{table}\n")
    program = Program(lab, "--policy", policy, "--only-host", PRIVATE, env={"KEY": "made-up"})
    assert program(f"get('{PRIVATE}')") == program("sh('curl -s $BASE/hello')") == "hello\n"
    assert world.requests[1].headers["Authorization"] == "Bearer made-up"
    assert program(f"get('{PUBLIC}')") == program(f"udp().sendto(b'x', ('{PRIVATE}', 6000))") == "EPERM"
    assert "TCP alone" in denials(program.end())[f"{PRIVATE}:6000"]["rule"]


def test_a_websocket_passes_a_published_port(lab, world):
    server = """require('http').createServer().on('upgrade', (request, socket) => {
        socket.write('HTTP/1.1 101 Switching Protocols\\r\\n\\r\\n'); socket.pipe(socket)
    }).listen(3000, 'localhost', () => console.log('ready'))"""
    client = lab.start([PROGRAMS / "node", "-e", server], "--private-net", "--publish", "13000:3000")
    assert client.stdout.readline() == "ready\n"
    with (
        socket.create_connection(("localhost", 13000), PATIENCE) as browser,
        browser.makefile("rb") as stream,
    ):
        browser.sendall(b"GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        assert b" 101 " in stream.readline() + stream.readline()
        for frame in (b"\x81\x02hi", b"\x81\x03bye"):
            browser.sendall(frame)
            assert stream.read(len(frame)) == frame


def test_the_ports_are_bounded(lab, world):
    program = Program(lab, "--private-net", "--no-network")
    program("len(many := [socket.create_server(('127.0.0.1', 4000 + n)) for n in range(257)])")
    wait_for(lambda: "ports-unpublished" in lab.fumehood("inspect", program.id).stdout, "the gap")
    assert sum(bool(each["published"]) for each in program.end()["listening"]) == 256
