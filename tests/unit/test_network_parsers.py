"""Whatever bytes a session or a server sends, the parsers of DNS and TLS answer rightly or not at all."""

import asyncio
import ssl
from contextlib import suppress
from ipaddress import ip_address
from types import SimpleNamespace

import dns.message
import dns.name
import dns.rrset
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.gateways.link import Peer
from fumehood.gateways.names.resolver import Resolver
from fumehood.gateways.names.stand_ins import StandIns
from fumehood.gateways.web.tls_hello import read_opening
from fumehood.linux.resolv_conf import parse_resolv_conf
from fumehood.observer.live.dns_answers import parse_answer, without_length
from fumehood.policy import kinds
from fumehood.policy.hosts import HostRules
from fumehood.policy.model import Policy

NAMES = st.lists(st.binary(min_size=1, max_size=12), min_size=1, max_size=5).map(
    lambda labels: dns.name.Name([*labels, b""])
)
ADDRESSES = st.lists(st.ip_addresses(), max_size=6, unique=True)
DAMAGE = st.lists(st.tuples(st.integers(0, 600), st.integers(0, 255)), max_size=4)


def answer_for(name, addresses):
    response = dns.message.make_response(dns.message.make_query(name, "A", use_edns=0, id=7))
    response.answer.append(dns.rrset.from_text(name, 1, "IN", "CNAME", "edge.cdn.test."))
    for each in addresses:
        kind = "A" if each.version == 4 else "AAAA"
        response.answer.append(dns.rrset.from_text("edge.cdn.test.", 1, "IN", kind, str(each)))
    response.additional.append(dns.rrset.from_text("ns.test.", 1, "IN", "A", "192.0.2.53"))
    return response.to_wire()


def damaged(wire, damage):
    changed = bytearray(wire)
    for place, byte in damage:
        changed[place % len(changed)] = byte
    return bytes(changed)


@given(NAMES, ADDRESSES, st.integers(0, 400))
def test_an_answer_is_read_as_dnspython_wrote_it(name, addresses, cut):
    wire = answer_for(name, addresses)
    for message in (wire, without_length(wire), without_length(len(wire).to_bytes(2) + wire)):
        spelt, found = parse_answer(message)
        assert dns.name.from_text(spelt) == name and [*map(ip_address, found)] == addresses
        assert spelt.isascii() and spelt.isprintable()
    _, whole = parse_answer(wire[:cut]) or (None, [])
    assert whole == found[: len(whole)]


@given(NAMES, ADDRESSES, DAMAGE, st.binary(max_size=80))
def test_a_damaged_answer_gives_no_address_that_is_not_in_it(name, addresses, damage, junk):
    for wire in (damaged(answer_for(name, addresses), damage), junk):
        spelt, found = parse_answer(without_length(wire)) or ("", [])
        assert len(spelt) < 1024 and all(ip_address(each).packed in wire for each in found)


@given(NAMES, st.sampled_from(["A", "AAAA", "TXT", "PTR", "ANY"]), DAMAGE)
def test_the_resolver_looks_up_nothing_but_a_listed_name(name, kind, damage):
    policy, asked = Policy(only_hosts=("*.site.test",)), []

    async def note(*arguments):
        return True

    async def resolve(name):
        asked.append(name)
        return [ip_address("11.22.33.44")]

    link = SimpleNamespace(policy=policy, hosts=HostRules(policy), environment={}, deny=note, log=note)
    resolver = Resolver(link, SimpleNamespace(resolve=resolve), StandIns("198.18.0.0/15", with_ipv6=True))
    beneath = name.relativize(dns.name.root).concatenate(dns.name.from_text("site.test"))
    for each in (name, beneath, "a.site.test", "1.0.18.198.in-addr.arpa"):
        wire = asyncio.run(
            resolver.answer(damaged(dns.message.make_query(each, kind, id=7).to_wire(), damage), Peer())
        )
        assert wire or damage
        if wire:
            assert len(wire) <= 512 and wire[2] & 0x80
    assert all(each.endswith(".site.test") and "\\" not in each for each in asked) and (asked or damage)


def hello_for(name):
    outgoing = ssl.MemoryBIO()
    client = ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name)
    with suppress(ssl.SSLWantReadError):
        client.do_handshake()
    return outgoing.read()


HELLO = hello_for("Site.test")


def opening_of(data, size):
    pieces = [data[start : start + size] for start in range(0, len(data), size)]

    async def read():
        return pieces.pop(0) if pieces else b""

    client = SimpleNamespace(read=read, http=SimpleNamespace(trailing_data=(b"", False)))
    opening = asyncio.run(read_opening(client, awaits_ssh=True))
    assert opening.data + b"".join(pieces) == data
    return opening


@given(st.integers(1, 600), st.integers(1, 300))
def test_a_hello_is_read_however_it_is_split(size, cut):
    records = (
        b"\x16\x03\x01" + len(part).to_bytes(2) + part for part in (HELLO[5 : 5 + cut], HELLO[5 + cut :])
    )
    assert (
        opening_of(HELLO, size).server_name == opening_of(b"".join(records), size).server_name == "site.test"
    )
    assert opening_of(b"SSH-2.0-x\r\n", size).is_ssh


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # for a name that is not ASCII
@given(DAMAGE, st.integers(1, 600))
def test_a_damaged_hello_loses_no_byte_and_invents_no_name(damage, size):
    data = damaged(HELLO, damage)
    assert (opening_of(data, size).server_name or "").encode() in data.lower()


@given(st.text("0123456789:./ -a", max_size=16))
def test_a_port_or_a_range_is_refused_or_has_one_spelling(text):
    for kind in (kinds.PORTS, kinds.PORT_PAIRS, kinds.ADDRESS_RANGE):
        with suppress(ValueError):
            spelt = kind.from_flag(text)
            assert kind.from_flag(spelt) == spelt and spelt.strip("0:")


@given(st.text(max_size=40))
def test_resolv_conf_as_people_save_it(junk):
    text = "# nameserver 1.1.1.1\r\nnameserver\tfe80::1%eth0 # router\nnameserver\nsearch A.test. .\n"
    assert parse_resolv_conf(text) == (["fe80::1"], ["a.test"], 1)
    assert parse_resolv_conf("options rotate ndots:5 ndots:x").ndots == 5
    assert parse_resolv_conf(junk).servers
