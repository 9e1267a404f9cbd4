"""Lets followed processes reach the gateway from networks of their own, as a container's is."""

import fcntl
import os
import re
import socket
import struct
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from typing import NamedTuple

from fumehood.base.files import read_text
from fumehood.linux.loopback import listen_on_both
from fumehood.linux.namespaces import in_network

_MOST_NETWORKS = 256
_GET_USER_NAMESPACE = 0xB701
_OWN_ADDRESS = r"-- ([\d.]+)\n\s+/32 host LOCAL"
_DEFAULT_ROUTE = r"(?m)^\S+\t00000000\t([0-9A-F]{8})\t"


class _Addresses(NamedTuple):
    own: list[str]
    routers: list[str]


def _is_roots(namespace: int) -> bool:
    """In any other, a followed process may have given itself an address that it wants to reach."""
    owner = fcntl.ioctl(namespace, _GET_USER_NAMESPACE)
    try:
        return os.path.samestat(os.fstat(owner), os.stat("/proc/self/ns/user"))
    finally:
        os.close(owner)


def _private(addresses: Iterable[str]) -> list[str]:
    return [each for each in addresses if ip_address(each).is_private and not ip_address(each).is_loopback]


def _addresses_here() -> _Addresses:
    own = re.findall(_OWN_ADDRESS, read_text("/proc/thread-self/net/fib_trie"))
    routes = re.findall(_DEFAULT_ROUTE, read_text("/proc/thread-self/net/route"))
    routers = (socket.inet_ntoa(struct.pack("I", int(each, 16))) for each in routes)
    return _Addresses(sorted(set(_private(own))), _private(routers))


class FollowedNetworks:
    def __init__(self, gateway: socket.socket, tcp_port: int, udp_port: int) -> None:
        """The gateway gets a network's number: with listeners on those ports, or alone once it has gone."""
        gateway.setblocking(False)
        self._gateway, self._ports = gateway, (tcp_port, udp_port)
        self._served: dict[int, _Addresses] = {}

    @property
    def addresses(self) -> _Addresses:
        served = self._served.values()
        return _Addresses(
            [a for each in served for a in each.own], [a for each in served for a in each.routers]
        )

    def serve(self, pids: Iterable[int]) -> None:
        """The networks of these processes, and no longer any other."""
        before, self._served = self._served, {}
        seen = {os.stat("/proc/self/ns/net").st_ino}
        for pid in pids:
            with suppress(OSError), open(f"/proc/{pid}/ns/net", "rb") as namespace:
                number = os.fstat(namespace.fileno()).st_ino
                if number not in seen and len(self._served) < _MOST_NETWORKS:
                    seen.add(number)
                    self._serve_one(namespace.fileno(), number, is_new=number not in before)
        for number in before.keys() - self._served.keys():
            with suppress(OSError):
                self._gateway.send(b"%d" % number)

    def _serve_one(self, namespace: int, number: int, *, is_new: bool) -> None:
        with in_network(namespace), ExitStack() as opened:
            # With `--network none`, the gateway would be a way out that nobody asked for.
            if len(socket.if_nameindex()) < 2:
                return
            if is_new:
                streams = list(map(opened.enter_context, listen_on_both(self._ports[0])))
                queries = list(map(opened.enter_context, listen_on_both(self._ports[1], socket.SOCK_DGRAM)))
                socket.send_fds(
                    self._gateway, [b"%d" % number], [each.fileno() for each in streams + queries]
                )
            addresses = _addresses_here()
        self._served[number] = addresses if _is_roots(namespace) else _Addresses([], [])
