"""The gateway process's whole life. It imports only the gateways that its session has."""

import socket
from collections.abc import Callable
from functools import partial

from fumehood.enforce.backend import SandboxContext
from fumehood.gateways import link
from fumehood.protocol import envelope
from fumehood.service.gateway_process import GatewayListeners


def prepare(
    listeners: GatewayListeners,
    supervisor: socket.socket,
    session: str,
    cgroup_id: int,
    sandbox: SandboxContext,
) -> Callable[[], None]:
    gateways: list[link.Gateway] = []
    if listeners.proxy:
        from fumehood.gateways.web import proxy

        gateways.append(partial(proxy.serve, listeners.proxy))
    if listeners.keys:
        from fumehood.gateways.web import keys

        gateways += (partial(keys.serve, each, credential) for credential, each in listeners.keys.items())
    if listeners.docker:
        from fumehood.gateways.docker import server

        gateways.append(partial(server.serve, listeners.docker))
    config = link.GatewayConfig(
        session, cgroup_id, sandbox.rules.policy, sandbox.environment, sandbox.owner.uid
    )

    def serve() -> None:
        supervisor.send(envelope.encode({"kind": "ready"}))
        link.run(gateways, supervisor, config)

    return serve
