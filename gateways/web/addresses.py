"""Which host a request names, and whether an address is on the public internet."""

import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_network

from fumehood.gateways.http import HttpError
from fumehood.policy.hosts import Address, address_of

_AUTHORITY = re.compile(
    r"(\[[0-9a-f.]*:[0-9a-f:.]+\]|(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63})\.?(?::([0-9]{0,5}))?"
)
_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Python counts these as global, but clouds serve a machine's own secrets there.
_CLOUD_SERVICES = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


def parse_authority(authority: str, default_port: int = 0) -> tuple[str, int]:
    """An address comes back in its usual spelling, so that 0x7f.1 is judged as 127.0.0.1."""
    parts = _AUTHORITY.fullmatch(authority.lower()) if len(authority) < 262 else None
    name, port = (parts[1], int(parts[2] or default_port)) if parts else ("", 0)
    address = address_of(name)
    if not 0 < port < 1 << 16 or (name.startswith("[") and not address):
        raise HttpError(400, "the request names no host and port")
    with suppress(OSError):
        address = address or IPv4Address(socket.inet_aton(name))
    return str(address or name), port


def embedded_ipv4(address: Address) -> Address:
    """The IPv4 address that a translator would deliver to, or else the address itself."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def is_public(address: Address) -> bool:
    address = embedded_ipv4(address)
    if isinstance(address, IPv6Address):
        return address in _GLOBAL_UNICAST and address.is_global
    is_special = address.is_multicast or any(address in each for each in _CLOUD_SERVICES)
    return address.is_global and not is_special
