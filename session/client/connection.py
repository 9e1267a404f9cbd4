"""A client's connection to a live session: to its supervisor, to its init, and to its log."""

from __future__ import annotations

import signal
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.files import say
from fumehood.protocol import control
from fumehood.protocol.channel import Channel
from fumehood.protocol.control import Patience, SupervisorWatch

if TYPE_CHECKING:
    from fumehood.protocol.control import SupervisorChannel
    from fumehood.protocol.messages import Admitted, ClientToInit, InitToClient

ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
# It may sleep for long while another loads the probes.
_FOR_A_START = Patience(stopped=3, asleep=600, on_disk=600)


class NameTakenError(Exception):
    """Root's answer to a start, in place of the supervisor's."""

    def __init__(self, *, is_own: bool) -> None:
        super().__init__()
        self.is_own = is_own


class SessionConnection(NamedTuple):
    supervisor: SupervisorChannel
    init: Channel[ClientToInit, InitToClient]
    log: int
    terms: Admitted

    @classmethod
    def receive(
        cls, supervisor: SupervisorChannel, watch: SupervisorWatch, while_waiting: Callable[[], object]
    ) -> SessionConnection:
        try:
            control.await_message(supervisor, while_waiting)
        except control.NoAnswerError:
            supervisor.close()
            raise watch.error("the command was not started") from None
        message, descriptors = supervisor.receive_with_descriptors()
        if message["kind"] == "name-taken":
            raise NameTakenError(is_own=message["is_own"])
        if message["kind"] != "admitted":
            raise supervisor.error_for(message, "supervisor")
        init, log = descriptors
        return cls(supervisor, Channel.adopt(init), log, {**message, "supervisor_pid": watch.pid})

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

    def watch(self) -> SupervisorWatch:
        return SupervisorWatch(self.session, self.terms.get("supervisor_pid"))


def obey_signals(watch: SupervisorWatch) -> None:
    """They are blocked, to be passed to the command. While it cannot start, they are meant for the client."""
    for number in signal.sigpending().intersection(ENDING_SIGNALS):
        if signal.getsignal(number) != signal.SIG_IGN:
            say(watch.error(f"{signal.Signals(number).name} came before the command could start").lines())
            raise SystemExit(128 + number)


def await_start(supervisor: SupervisorChannel, session: str, pid: int) -> SessionConnection:
    """Raises NameTakenError."""
    watch = SupervisorWatch(session, pid)

    def while_waiting() -> None:
        watch.check(_FOR_A_START, resumes=True)
        if watch.quiet > _FOR_A_START.stopped:
            obey_signals(watch)

    return SessionConnection.receive(supervisor, watch, while_waiting)
