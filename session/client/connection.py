"""A client's connection to a live session: to its supervisor, to its init, and to its log."""

from __future__ import annotations

import signal
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.linux.signals import JOB_SIGNALS
from fumehood.policy.environment import variable_names
from fumehood.protocol import control
from fumehood.protocol.channel import Channel
from fumehood.state.folder import StateFolder, Summary

if TYPE_CHECKING:
    from fumehood.protocol.control import SupervisorChannel
    from fumehood.protocol.messages import Admitted, ClientToInit, InitToClient, Join


class SessionConnection(NamedTuple):
    supervisor: SupervisorChannel
    init: Channel[ClientToInit, InitToClient]
    log: int
    terms: Admitted

    @classmethod
    def receive(cls, supervisor: SupervisorChannel) -> SessionConnection:
        message, descriptors = supervisor.receive_with_descriptors()
        if message["kind"] != "admitted":
            raise supervisor.error_for(message, "supervisor")
        init, log = descriptors
        return cls(supervisor, Channel.adopt(init), log, message)

    @classmethod
    def adopt(cls, terms: Admitted, descriptors: list[int]) -> SessionConnection:
        """Takes over the `descriptors()` of another process's connection."""
        supervisor, init, log = descriptors
        return cls(Channel.adopt(supervisor), Channel.adopt(init), log, terms)

    def descriptors(self) -> list[int]:
        return [self.supervisor.fileno(), self.init.fileno(), self.log]

    @property
    def session(self) -> str:
        return self.terms["session"]


def join_message(environment: Mapping[str, str]) -> Join:
    names = variable_names(environment)
    return {"kind": "join", "present": names["present"], "secrets": names["secrets"]}


def join(state: StateFolder, summary: Summary, environment: Mapping[str, str]) -> SessionConnection:
    supervisor = control.connect(state, summary.session) if summary.is_live else None
    if supervisor is None:
        raise FumehoodError(
            f"session {summary.session} is not live: it is {summary.state}",
            "Start one that stays with `fumehood run --keep`; `fumehood stop` ends what this one left.",
        )
    signal.pthread_sigmask(signal.SIG_BLOCK, JOB_SIGNALS)
    supervisor.send(join_message(environment))
    return SessionConnection.receive(supervisor)
