"""The rules of --only-host: HOST or HOST:PORT, where HOST is a name, `*.name` or an address."""

import ipaddress
import re
from collections.abc import Iterator
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.policy.model import Policy

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_NAME = re.compile(r"(?:\*\.)?(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{0,62}[a-z_-][a-z0-9_-]{0,62}")
_SCHEME_PORTS = {"http": "80", "https": "443"}
_LOCALHOST = (ipaddress.ip_address("127.0.0.1"), ipaddress.ip_address("::1"))


class Host(NamedTuple):
    name: str
    port: int | None  # None for any

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return name if self.port is None else f"{name}:{self.port}"


def address_of(name: str) -> Address | None:
    try:
        address = ipaddress.ip_address(name.strip("[]"))
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def parse_host(spelling: str) -> Host:
    scheme, _, rest = spelling.strip().lower().rpartition("://")
    name, port = rest.removesuffix("/"), _SCHEME_PORTS.get(scheme)
    if not address_of(name) and ":" in name:
        name, _, port = name.rpartition(":")
    if address := address_of(name):
        name = str(address)
    else:
        try:
            name = (
                name.removesuffix(".").encode("idna").decode()
                if not name.isascii()
                else name.removesuffix(".")
            )
        except UnicodeError:
            name = ""
    is_port = port is None or (port.isascii() and port.isdecimal() and 0 < int(port[:6]) < 1 << 16)
    if not is_port or "%" in name or not (address or (len(name) < 254 and _NAME.fullmatch(name))):
        raise FumehoodError(
            f"'{spelling[:300]}' is no host, with or without a port",
            "Write it as example.org, *.example.org:443, 127.0.0.1:5432 or [::1]:5432, with no path.",
        )
    return Host(name, (port and int(port)) or None)


class HostRules:
    def __init__(self, policy: Policy) -> None:
        self._hosts = set(map(parse_host, policy.only_hosts))

    def rule_for(self, name: str, port: int) -> str | None:
        """The rule that admits it, if any. `*.example.org` covers the names beneath, but not that one."""
        address = address_of(name)
        labels = name.lower().removesuffix(".").split(".")
        if address:
            names = [str(address), *["localhost"] * (address in _LOCALHOST)]
        else:
            names = [".".join(labels), *(".".join(["*", *labels[cut:]]) for cut in range(1, len(labels)))]
        fitting = (Host(each, wanted) for each in names for wanted in (port, None))
        return next((f"only-host {host}" for host in fitting if host in self._hosts), None)

    def addresses(self) -> Iterator[tuple[Address, int | None]]:
        """Those that a session may reach directly."""
        for name, port in self._hosts:
            found = _LOCALHOST if name == "localhost" else (address_of(name),)
            yield from ((address, port) for address in found if address)


def refusal(policy: Policy, name: str, port: int) -> tuple[str, str]:
    """The rule and the hint for a host that is not listed."""
    return policy.network_rule, f"allow it with --only-host {Host(name, port)}"
