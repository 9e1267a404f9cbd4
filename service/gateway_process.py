"""Opens a session's gateways' listeners, and starts the one process that serves them, as the owner."""

import socket
from functools import partial
from typing import NamedTuple

from fumehood.enforce.backend import SandboxContext
from fumehood.policy.model import Credential, Scratch
from fumehood.service.scratch import listen_at
from fumehood.service.workers import WorkerProcesses, run_unprivileged

_MODULE = "fumehood.gateways.main"


def _on_loopback() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0), backlog=128)


class GatewayListeners(NamedTuple):
    """They exist before the session does, so an early caller waits."""

    proxy: socket.socket | None
    keys: dict[Credential, socket.socket]
    docker: socket.socket | None

    @classmethod
    def open(cls, sandbox: SandboxContext, scratch: Scratch) -> "GatewayListeners":
        policy = sandbox.rules.policy
        return cls(
            _on_loopback() if policy.limits_network else None,
            {credential: _on_loopback() for credential in policy.credentials},
            listen_at(scratch.docker_socket, sandbox.owner) if policy.docker_socket else None,
        )

    def ports(self) -> tuple[int | None, list[int]]:
        """The proxy's, and each credential's."""
        proxy = self.proxy.getsockname()[1] if self.proxy else None
        return proxy, [listener.getsockname()[1] for listener in self.keys.values()]

    def start(self, session: str, cgroup_id: int, sandbox: SandboxContext, workers: WorkerProcesses) -> int:
        """Returns the supervisor's link to the process."""
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        handed = [each for each in (theirs, self.proxy, self.docker, *self.keys.values()) if each]
        owner, arguments = sandbox.owner, (self, theirs, session, cgroup_id, sandbox)
        main = partial(run_unprivileged, _MODULE, owner, *arguments)
        # It outlives a dead supervisor for as long as it takes to remove the session's containers.
        workers.fork([each.fileno() for each in handed], main, dies_with_us=False)
        for each in handed:
            each.close()
        return ours.detach()
