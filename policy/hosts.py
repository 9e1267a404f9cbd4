"""The rules of --only-host: HOST or HOST:PORT, where HOST is a name, `*.name` or an address."""

import re
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.policy.model import Policy

Address = IPv4Address | IPv6Address
PRIVATE_NET = "private-net: the host's loopback"
_NAME = re.compile(r"(?:\*\.)?(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{0,62}[a-z_-][a-z0-9_-]{0,62}")
_SCHEME_PORTS = {"http": "80", "https": "443"}
LOCALHOST = (ip_address("127.0.0.1"), ip_address("::1"))
NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Python counts these as global, but clouds serve a machine's own secrets there.
_CLOUD_SERVICES = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


class Host(NamedTuple):
    name: str
    port: int | None  # None for any

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return name if self.port is None else f"{name}:{self.port}"


def address_of(name: str) -> Address | None:
    try:
        address = ip_address(name.strip("[]"))
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def embedded_ipv4(address: Address) -> Address:
    """The IPv4 address that a translator would deliver to, or else the address itself."""
    if isinstance(address, IPv4Address):
        return address
    if address in NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def is_public(address: Address) -> bool:
    address = embedded_ipv4(address)
    if isinstance(address, IPv6Address):
        return address in _GLOBAL_UNICAST and address.is_global
    is_special = address.is_multicast or any(address in each for each in _CLOUD_SERVICES)
    return address.is_global and not is_special


def is_loopback(name: str) -> bool:
    """A connect to 0.0.0.0 or :: arrives there too."""
    address = address_of(name)
    return address.is_loopback or address.is_unspecified if address else name == "localhost"


def is_name(text: str) -> bool:
    """Whether a rule can list it as it is."""
    return len(text) < 254 and "*" not in text and bool(_NAME.fullmatch(text))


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


def _covering(name: str) -> list[str]:
    """What a rule may say. `*.example.org` covers the names beneath, but not that one."""
    if address := address_of(name):
        return [str(address), *["localhost"] * (address in LOCALHOST)]
    labels = name.lower().removesuffix(".").split(".")
    return [".".join(labels), *(".".join(["*", *labels[cut:]]) for cut in range(1, len(labels)))]


class HostRules:
    def __init__(self, policy: Policy) -> None:
        self._policy, self._hosts = policy, set(map(parse_host, policy.only_hosts))
        self._names = {host.name for host in self._hosts}

    def rule_for(self, name: str, port: int) -> str | None:
        """The rule that admits it, if any."""
        if self._policy.private_net and is_loopback(name):
            return f"host-port {port}" if port in self._policy.ports_let_in else None
        fitting = (Host(each, wanted) for each in _covering(name) for wanted in (port, None))
        return next((f"only-host {host}" for host in fitting if host in self._hosts), None)

    def covers(self, host: Host) -> bool:
        """No rule names the port 0, so a host with no port needs a rule for every port."""
        return self.rule_for(host.name, host.port or 0) is not None

    def lists(self, name: str) -> bool:
        """With whichever port."""
        return not self._names.isdisjoint(_covering(name))

    def may_resolve_to(self, address: Address, port: int) -> bool:
        """Whoever owns a listed name can point it at this machine, or into its network."""
        forms = (address, embedded_ipv4(address))
        return is_public(address) or any(self.rule_for(str(each), port) for each in forms)

    def addresses(self) -> Iterator[tuple[Address, int | None]]:
        """Those that a session may reach directly."""
        for name, port in self._hosts:
            found = LOCALHOST if name == "localhost" else (address_of(name),)
            yield from ((address, port) for address in found if address)


def refusal(policy: Policy, name: str, port: int | None) -> tuple[str, str]:
    """The rule and the hint for a host that is not listed."""
    unless = f", unless the lock in {policy.locked_by} forbids it" if policy.locked_by else ""
    if policy.private_net and is_loopback(name):
        return PRIVATE_NET, f"allow it with --host-port {port}{unless}"
    return policy.network_rule, f"allow it with --only-host {Host(name, port)}{unless}"


def refusal_of_address(policy: Policy, name: str, address: Address, port: int) -> tuple[str, str, str]:
    """For a listed name that may not resolve so. The address is the target, since a rule must name that."""
    rule = f"only-host: {name} resolves to an address that is not public"
    return str(Host(str(address), port)), rule, refusal(policy, str(address), port)[1]
