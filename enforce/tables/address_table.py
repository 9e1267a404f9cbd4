"""The addresses that the probes let a session reach: see `struct address_key` in probes/bpf/events.h."""

from collections.abc import Iterable

from fumehood.policy.model import Policy
from fumehood.probes import layout

_IPV4_MAPPED = bytes(10) + b"\xff\xff"
_LOOPBACK = _IPV4_MAPPED + bytes([127, 0, 0, 1])


def compile_addresses(policy: Policy, gateway_ports: Iterable[int]) -> dict[bytes, int]:
    table = {layout.ADDRESS_KEY.pack(_LOOPBACK, port): layout.REACH_GATEWAY for port in gateway_ports}
    if policy.only_hosts:
        from fumehood.policy.hosts import HostRules

        for address, port in HostRules(policy).addresses():
            packed = address.packed if address.version == 6 else _IPV4_MAPPED + address.packed
            for each in (port or layout.PORT_ANY, layout.PORT_SOME):
                table.setdefault(layout.ADDRESS_KEY.pack(packed, each), layout.REACH_DIRECT)
    return table
