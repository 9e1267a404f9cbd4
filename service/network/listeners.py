"""Opens the sockets that a session's gateway serves. They exist before it does, so a caller waits."""

import errno
import socket
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_text
from fumehood.enforce.backend import SandboxContext
from fumehood.linux.loopback import LOOPBACK, listen_at, listen_on_both, port_of
from fumehood.linux.namespaces import in_network
from fumehood.linux.resolv_conf import resolver_settings
from fumehood.policy.model import DNS_PORT, Credential

_Sockets = list[socket.socket]


class GatewayListeners(NamedTuple):
    proxy: _Sockets
    keys: dict[Credential, socket.socket]
    docker: socket.socket | None
    steered: _Sockets  # where the probes lead connects to listed names
    queries: _Sockets  # and DNS over UDP
    host_ports: _Sockets
    name_servers: _Sockets  # in a private network, in the place of those on the host's loopback
    published: dict[int, _Sockets]  # by their own port, which --publish has fixed; these are the host's
    more: socket.socket | None = None  # brings steered ones in other networks: see followed/networks.py

    def ports(self) -> tuple[int | None, list[int]]:
        """The proxy's, and each credential's."""
        return port_of(self.proxy) or None, [port_of([listener]) for listener in self.keys.values()]

    def sockets(self) -> _Sockets:
        lists = (self.proxy, self.steered, self.queries, self.host_ports, self.name_servers)
        listed = [each for sockets in (*lists, *self.published.values()) for each in sockets]
        return [*listed, *self.keys.values(), *filter(None, [self.docker, self.more])]


def open_listeners(
    sandbox: SandboxContext, namespace: int | None, docker: socket.socket | None
) -> GatewayListeners:
    """Call it from the supervisor's cgroup, by which the probes tell these sockets from a stranger's."""
    policy = sandbox.rules.policy
    published = {port: _on_the_host(port, sandbox) for port in policy.fixed_ports}
    with in_network(namespace):
        # First, so that no listener on a port of the kernel's choice is in their way.
        host_ports = [each for port in dict.fromkeys(policy.ports_let_in) for each in listen_on_both(port)]
        return GatewayListeners(
            proxy=[listen_at(LOOPBACK[0], 0)] if policy.limits_network else [],
            keys={credential: listen_at(LOOPBACK[0], 0) for credential in policy.credentials},
            docker=docker,
            steered=listen_on_both() if policy.is_steered else [],
            queries=listen_on_both(0, socket.SOCK_DGRAM) if policy.is_steered else [],
            host_ports=host_ports,
            name_servers=_as_name_servers() if policy.private_net and not policy.is_steered else [],
            published=published,
        )


def _on_the_host(port: int, sandbox: SandboxContext) -> _Sockets:
    if sandbox.member and port < int(read_text("/proc/sys/net/ipv4/ip_unprivileged_port_start")):
        raise FumehoodError(
            f"cannot publish on the host's port {port}, which only root may listen on",
            f"Put a higher one first: --publish {8000 + port}:{sandbox.rules.policy.fixed_ports[port]}.",
        )
    try:
        return listen_on_both(port)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        raise FumehoodError(
            f"cannot publish on the host's port {port}, which is already in use",
            "Stop what listens there, name another port in --publish, or drop that flag to get a free one.",
        ) from None


def _as_name_servers() -> _Sockets:
    listeners = []
    for address in resolver_settings().servers:
        for kind in (socket.SOCK_DGRAM, socket.SOCK_STREAM):
            if address.startswith("127.") or address == LOOPBACK[1]:
                with suppress(OSError):  # it is named twice, is misspelt, or --host-port has it
                    listeners.append(listen_at(address, DNS_PORT, kind))
    return listeners
