"""Whatever is killed, nothing new is reached, the record tells of it, and nothing is left behind."""

import os
import select
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.gateways.direct import Program, helpers_of, listeners
from tests.gateways.web_world import NAME_SERVER, PUBLIC
from tests.lab import wait_for
from tests.lifecycle.watch import Held, Metrics, is_alive, kill

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]
PASTA = ("passt", "pasta")


def holders_of(namespace):
    links = [*Path("/proc").glob("[0-9]*/ns/net"), *Path("/proc").glob("[0-9]*/fd/*")]
    found = []
    for link in links:
        with suppress(OSError):
            found += [link] * (os.readlink(link) == namespace)
    return found


def gaps_of(lab, program):
    return {each["code"] for each in lab.json("inspect", program.id)["gaps"]}


def test_a_stranger_who_takes_a_dead_gateways_ports_is_not_reached(lab, world):
    before = listeners()
    program = Program(lab, "--only-host", "site.test")
    stand_in = program("socket.gethostbyname('site.test')")
    assert program(f"(early := udp()).connect(('{NAME_SERVER}', 53)) or get('{stand_in}')") == "hello\n"
    ports = listeners() - before
    kill(*helpers_of(lab, program.id, "fumehood-gate"))
    wait_for(lambda: listeners() == before, "its ports to be free")
    with ExitStack() as stack:
        strangers = []
        for protocol, place in ports:
            address, _, port = place.rpartition(":")
            kind = socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM
            stranger = stack.enter_context(
                socket.socket(socket.AF_INET6 if "[" in address else socket.AF_INET, kind)
            )
            stranger.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            stranger.bind((address.strip("[]"), int(port)))
            if protocol == "tcp":
                stranger.listen()
            strangers.append(stranger)
        assert (program("get('site.test')"), program(f"get('{stand_in}')")) == (
            "no such name",
            "ECONNREFUSED",
        )
        assert program(f"get('{PUBLIC}')") == program("early.send(query('late.test'))") == "EPERM"
        assert program("sh('curl -s site.test/hello')") == ""
        assert len(strangers) == 5 and not select.select(strangers, [], [], 0)[0]
    assert len(world.connections) == 1 and set(world.asked) == {"site.test"}
    assert (
        "gateway-died" in {each["code"] for each in program.end()["gaps"]} and "gateway died" in program.said
    )
    assert Metrics(lab)("gateway_failures_total") == 1


def has_no_way_out(program):
    """The kernel takes up to a second to drop the route, and a connect until then only waits."""
    wait_for(lambda: program(f"udp().connect(('{PUBLIC}', 9))") == "ENETUNREACH", "the route to go")
    return program(f"get('{PUBLIC}')") == "ENETUNREACH"


@pytest.mark.user("nobody", "member")
@pytest.mark.parametrize(
    ("victim", "gap"),
    [(PASTA, "pasta-died"), (("fumehood-gate",), "gateway-died"), (("fumehood-ports",), "gateway-died")],
    ids=["pasta", "gateway", "socket-source"],
)
def test_a_private_network_loses_only_what_the_dead_served(lab, world, victim, gap):
    before = listeners()
    program = Program(lab, "--private-net", "--host-port", "3128")
    held, helpers = Held(lab, program.id), helpers_of(lab, program.id, "fumehood-", *PASTA)
    namespace = program("os.readlink('/proc/self/ns/net')")
    program("serve('127.0.0.1', 3000, '')")
    program.published(3000)
    assert program("get('site.test')") == program("get('localhost', 3128)") == "hello\n"
    kill(*helpers_of(lab, program.id, *victim))
    wait_for(lambda: gap in gaps_of(lab, program), "the gap")
    assert program("get('127.0.0.1')") == "ECONNREFUSED"
    if victim == PASTA:
        assert has_no_way_out(program)
    else:
        assert program("get('127.0.0.1', 3128)") == "ECONNREFUSED" and listeners() == before
        assert lab.json("inspect", program.id)["listening"][0]["published"] is None
    assert gap in {each["code"] for each in program.end()["gaps"]} and gap in program.said
    held.assert_gone()
    assert len(world.connections) == 2 and listeners() == before
    assert not any(map(is_alive, helpers)) and not holders_of(namespace)


def test_with_the_supervisor_its_helpers_go_too(lab, world):
    before = listeners()
    program = Program(lab, "--private-net", "--publish", "13000:3000")
    held, helpers = Held(lab, program.id), helpers_of(lab, program.id, "fumehood-", *PASTA)
    namespace = program("os.readlink('/proc/self/ns/net')")
    assert program("get('site.test')") == "hello\n" and len(helpers) >= 5
    kill(held.supervisor)
    wait_for(lambda: not any(map(is_alive, helpers)), "the helpers to end")
    assert has_no_way_out(program) and listeners() == before
    program.client.communicate()
    held.wait_until_empty()
    assert not holders_of(namespace)


def test_without_pasta_only_an_open_private_network_is_refused(lab, world):
    broken = lab.file("broken", "#!/bin/sh\necho no luck >&2", 0o755)
    subprocess.run(["mount", "--bind", broken, "/usr/bin/pasta"], check=True)
    run = lab.run("touch ran", "--private-net")
    assert run.status == 125 and "pasta" in run.stderr and "no luck" in run.stderr
    broken.chmod(0o644)
    run = lab.run("touch ran", "--private-net")
    assert run.status == 125 and "passt" in run.stderr and not (lab.root / "ran").exists()
    assert lab.run("curl -s site.test/hello", "--private-net", "--only-host", "site.test").stdout == "hello\n"
