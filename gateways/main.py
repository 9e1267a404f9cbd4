"""The gateway process's whole life. It imports only the gateways that its session has."""

import socket
from collections.abc import Callable
from functools import partial

from fumehood.enforce.backend import SandboxContext
from fumehood.gateways import link
from fumehood.linux import libc
from fumehood.service.network.listeners import GatewayListeners


def prepare(
    listeners: GatewayListeners,
    supervisor: socket.socket,
    socket_source: socket.socket | None,
    session: str,
    cgroup_id: int,
    sandbox: SandboxContext,
) -> Callable[[], None]:
    libc.prctl(libc.PR_SET_NAME, "fumehood-gate")
    gateways: list[link.Gateway] = []
    if listeners.proxy:
        from fumehood.gateways.web import proxy

        gateways.append(partial(proxy.serve, listeners.proxy[0]))
    if listeners.steered:
        from fumehood.gateways.names import steered

        gateways.append(partial(steered.serve, listeners.steered, listeners.queries, listeners.more))
    if socket_source:
        from fumehood.gateways.ports import host_ports, publisher

        gateways.append(partial(publisher.serve, listeners.published))
        gateways.append(partial(host_ports.serve, listeners.host_ports, listeners.name_servers))
    if listeners.keys:
        from fumehood.gateways.web import keys

        gateways += (partial(keys.serve, each, credential) for credential, each in listeners.keys.items())
    if listeners.docker:
        from fumehood.gateways.docker import server

        gateways.append(partial(server.serve, listeners.docker))
    config = link.GatewayConfig(
        session, cgroup_id, sandbox.rules.policy, sandbox.environment, sandbox.owner.uid, socket_source
    )
    return partial(link.run, gateways, supervisor, config)
