"""What the probes know of a session's network: `struct address_key` and `struct network` in events.h."""

import socket
from collections.abc import Iterable

from fumehood.policy.hosts import HostRules
from fumehood.policy.model import Policy
from fumehood.policy.table import STAND_INS
from fumehood.probes import layout

_IPV4_MAPPED = bytes(10) + b"\xff\xff"
_LOOPBACK = _IPV4_MAPPED + bytes([127, 0, 0, 1])
_IPV6_LOOPBACK = bytes(15) + b"\1"


def compile_addresses(policy: Policy, gateway_ports: Iterable[int]) -> dict[bytes, int]:
    ends = [(_LOOPBACK, port) for port in gateway_ports]
    ends += ((address, port) for port in policy.ports_let_in for address in (_LOOPBACK, _IPV6_LOOPBACK))
    table = {layout.ADDRESS_KEY.pack(*end): layout.REACH_GATEWAY for end in ends}
    for listed, port in HostRules(policy).addresses():
        packed = listed.packed if listed.version == 6 else _IPV4_MAPPED + listed.packed
        for each in (port or layout.PORT_ANY, layout.PORT_SOME):
            table.setdefault(layout.ADDRESS_KEY.pack(packed, each), layout.REACH_DIRECT)
    return table


def compile_followed_addresses(
    policy: Policy, own: Iterable[str], routers: Iterable[str]
) -> dict[bytes, int]:
    """Containers reach each other's addresses. A router is the host, whose calls they may only answer."""
    table = compile_addresses(policy._replace(private_net=False), ())
    ends = [(address, port) for address in own for port in (layout.PORT_ANY, layout.PORT_SOME)]
    for address, port in (*ends, *((address, layout.PORT_SOME) for address in routers)):
        table[layout.ADDRESS_KEY.pack(_IPV4_MAPPED + socket.inet_aton(address), port)] = layout.REACH_DIRECT
    return table


def compile_network(policy: Policy, gateway_cgroup: int, tcp_port: int, udp_port: int) -> bytes:
    first, _, length = (policy.stand_in_range or STAND_INS).partition("/")
    mask = (0xFFFFFFFF << 32 - int(length) & 0xFFFFFFFF).to_bytes(4)
    return layout.NETWORK.pack(
        gateway_cgroup,
        socket.inet_aton(first),
        mask,
        tcp_port,
        udp_port,
        policy.private_net,
        policy.ask_hosts,
    )
