"""The addresses that stand in for names. None is used twice, so a cached one never leads elsewhere."""

from ipaddress import IPv4Address, IPv4Network

from fumehood.policy.hosts import NAT64, Address, embedded_ipv4

MAX_NAMES = 16_384


class StandIns:
    def __init__(self, addresses: str, *, with_ipv6: bool) -> None:
        self._range, self._with_ipv6 = IPv4Network(addresses), with_ipv6
        self._by_name: dict[str, IPv4Address] = {}
        self._names: dict[Address, str] = {}
        self.most = min(MAX_NAMES, self._range.num_addresses - 2)

    def of(self, name: str) -> list[Address]:
        """None are left past the limit."""
        if name not in self._by_name:
            if len(self._by_name) >= self.most:
                return []
            self._by_name[name] = self._range[len(self._by_name) + 1]
            self._names[self._by_name[name]] = name
        address = self._by_name[name]
        return [address, NAT64[int(address)]] if self._with_ipv6 else [address]

    def __contains__(self, address: Address) -> bool:
        return embedded_ipv4(address) in self._range

    def name_at(self, address: Address) -> str | None:
        return self._names.get(embedded_ipv4(address))
