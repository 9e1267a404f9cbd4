"""Which host a request names."""

import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address

from fumehood.gateways.http import HttpError
from fumehood.policy.hosts import address_of

_AUTHORITY = re.compile(
    r"(\[[0-9a-f.]*:[0-9a-f:.]+\]|(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63})\.?(?::([0-9]{0,5}))?"
)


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
