"""Builds the network of a session that has a gateway, and starts the processes that serve it."""

import os
import socket
from functools import partial

from fumehood.enforce.backend import SandboxContext
from fumehood.enforce.tables.address_table import compile_addresses, compile_network
from fumehood.linux.loopback import bring_up, port_of
from fumehood.linux.namespaces import in_network, make_network
from fumehood.policy.model import Policy, Scratch
from fumehood.probes.registration import ProbeRegistration
from fumehood.service.followed.networks import FollowedNetworks
from fumehood.service.network.listeners import open_listeners
from fumehood.service.network.pasta import Pasta
from fumehood.service.network.socket_source import serve_sockets
from fumehood.service.scratch import listen_at
from fumehood.service.workers import WorkerProcesses, run_unprivileged

_GATEWAY_MODULE = "fumehood.gateways.main"
_MORE_LOOPBACK = ("127.0.0.2", "fd66:756d:6568:1::1")


def _pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


class NetworkBuilder:
    """Its methods are called in their order here."""

    def __init__(self, sandbox: SandboxContext, scratch: Scratch, workers: WorkerProcesses) -> None:
        """Before the init is forked, which enters the namespace and mounts Docker's socket."""
        self._sandbox, self._workers, self._policy = sandbox, workers, (policy := sandbox.rules.policy)
        self._docker = listen_at(scratch.docker_socket, sandbox.owner) if policy.docker_socket else None
        self._pasta = Pasta(sandbox.owner) if policy.private_net and not policy.is_steered else None
        self.namespace = None
        self.followed: FollowedNetworks | None = None
        if policy.private_net:
            self.namespace = self._pasta.namespace if self._pasta else make_network()
            with in_network(self.namespace):
                bring_up(*_MORE_LOOPBACK)

    def open(self, gateway_cgroup: int) -> bytes:
        """From that cgroup. Returns the probes' `struct network`."""
        if self._pasta:
            self._pasta.start(self._workers)
        self._listeners = listeners = open_listeners(self._sandbox, self.namespace, self._docker)
        self.ports = listeners.ports()
        steering = port_of(listeners.steered), port_of(listeners.queries)
        if self._policy.is_steered and self._policy.follows_cgroups:
            ours, theirs = _pair()
            self._listeners, self.followed = (
                listeners._replace(more=theirs),
                FollowedNetworks(ours, *steering),
            )
        return compile_network(self._policy, gateway_cgroup, *steering)

    def set_addresses(self, registration: ProbeRegistration, policy: Policy) -> None:
        """Again after each grant."""
        proxy, keys = self.ports
        if addresses := compile_addresses(policy, [*keys, *filter(None, [proxy])]):
            registration.set_addresses(addresses)

    def start(self, session: str, cgroup_id: int) -> dict[str, int]:
        """Returns, for the supervisor, its link to the gateway and pasta's standard error."""
        owner, source = self._sandbox.owner, None
        if self.namespace is not None:
            source, served = _pair()
            with served:
                serve = partial(serve_sockets, served, self.namespace, owner)
                self._workers.fork([served.fileno(), self.namespace], serve)
            os.close(self.namespace)
        ours, theirs = _pair()
        handed = [theirs, *self._listeners.sockets(), *filter(None, [source])]
        arguments = (self._listeners, theirs, source, session, cgroup_id, self._sandbox)
        main = partial(run_unprivileged, _GATEWAY_MODULE, owner, *arguments)
        # It outlives a dead supervisor for as long as it takes to remove the session's containers.
        self._workers.fork([each.fileno() for each in handed], main, dies_with_us=False)
        for each in handed:
            each.close()
        return {"gateway": ours.detach(), **({"pasta": self._pasta.await_start()} if self._pasta else {})}
