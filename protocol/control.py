"""The supervisor's control socket, which knows callers by uid and cgroup, and a client's use of it."""

from __future__ import annotations

import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

from fumehood.base.errors import FumehoodError
from fumehood.base.files import say
from fumehood.linux.identity import user_name
from fumehood.linux.procfs import status_of
from fumehood.linux.signals import wait_for
from fumehood.protocol.channel import Channel
from fumehood.protocol.peers import has_gone, is_a_sessions, peer_of

if TYPE_CHECKING:
    from fumehood.protocol.messages import FromSupervisor, Granted, ToSupervisor, WaitingAsk, WaitingAsks
    from fumehood.state.folder import StateFolder

    ClientChannel = Channel[FromSupervisor, ToSupervisor]
    SupervisorChannel = Channel[ToSupervisor, FromSupervisor]

CLIENT_SECONDS = 2  # for which a supervisor waits for the rest of a message
_TICK_SECONDS = 0.1


class Patience(NamedTuple):
    """For how many seconds a supervisor may show no sign of life. One that is at work is waited for."""

    stopped: float
    asleep: float
    on_disk: float  # or where /proc hides it
    in_all: float = float("inf")


_FOR_A_REQUEST = Patience(stopped=1, asleep=8, on_disk=30, in_all=30)


class NoAnswerError(FumehoodError):
    """The supervisor lives, and is stopped or stuck."""


class GoneError(FumehoodError):
    """The supervisor has ended, or is about to."""


def _refusal() -> FumehoodError:
    return FumehoodError(
        "only its owner or root can do that to a session, and only from outside any session",
        "Run it as that user, in a shell of the host.",
    )


def signer(client: ClientChannel, sudo_user: str | None) -> str:
    """Who asked. Root may say on whose behalf."""
    if not (peer := peer_of(client.socket)):
        raise _refusal()
    return f"{str(sudo_user)[:64]} as root" if peer[1] == 0 and sudo_user else user_name(peer[1])


class ControlSocket:
    def __init__(self, listener: socket.socket, owner_uid: int, cgroup_of: Callable[[int], str]) -> None:
        self._listener, self._owner_uid, self._cgroup_of = listener, owner_uid, cgroup_of

    def fileno(self) -> int:
        return self._listener.fileno()

    def accept(self) -> ClientChannel | None:
        connection, _ = self._listener.accept()
        connection.settimeout(CLIENT_SECONDS)
        channel: ClientChannel = Channel(connection)
        with suppress(OSError):
            if (
                (peer := peer_of(connection))
                and peer[1] in (0, self._owner_uid)
                and not is_a_sessions(self._cgroup_of(peer[0]))
                and not has_gone(connection)
            ):
                return channel
        channel.send_error(_refusal())
        channel.close()
        return None


def supervisor_pid(state: StateFolder, session: str) -> int | None:
    """Once it has ended, its monitor's. Never ask this of the caller's own session."""
    holder, manifest = state.lock_holder(session), state.manifest(session)
    if holder and manifest and manifest.monitor_pid == holder:
        with suppress(OSError):
            return (
                holder if status_of(manifest.supervisor_pid)["State"][0] == "Z" else manifest.supervisor_pid
            )
    return holder


class SupervisorWatch:
    """Tells a supervisor that is busy, as at a big session's end, from one that is stopped or stuck."""

    def __init__(self, session: str, pid: int | None) -> None:
        self._session, self.pid = session, pid
        self._state, self._switches = "D", list[str]()
        self._began = self._last_active = time.monotonic()
        self._was_continued = False

    def look(self) -> None:
        with suppress(OSError, KeyError):
            status = status_of(self.pid or 0)
            switches = status["voluntary_ctxt_switches"] + status["nonvoluntary_ctxt_switches"]
            self._state = status["State"][0]
            if self._state == "R" or switches != self._switches:
                self._switches, self._last_active = switches, time.monotonic()

    @property
    def is_stopped(self) -> bool:
        return self._state in ("T", "t")

    @property
    def is_running(self) -> bool:
        return self._state == "R"

    @property
    def waited(self) -> float:
        return time.monotonic() - self._began

    @property
    def quiet(self) -> float:
        """The seconds since its last sign of life."""
        return time.monotonic() - self._last_active

    def is_hung(self, patience: Patience) -> bool:
        limits = {"T": patience.stopped, "t": patience.stopped, "D": patience.on_disk}
        return self.quiet >= limits.get(self._state, patience.asleep) or self.waited >= patience.in_all

    def send_signal(self, number: int) -> bool:
        """Only root can."""
        with suppress(PermissionError, ProcessLookupError):
            if self.pid:
                os.kill(self.pid, number)
                return True
        return False

    def resume(self) -> bool:
        """Once, so that it can close its record. False if it is not stopped, or stays so."""
        if self._state != "T" or self._was_continued or not self.send_signal(signal.SIGCONT):
            return False
        say(f"fumehood: {self._name} was stopped, and has been continued\n")
        self._state, self._was_continued, self._last_active = "R", True, time.monotonic()
        return True

    def check(self, patience: Patience, *, resumes: bool = False) -> None:
        self.look()
        if self.is_hung(patience) and not (resumes and self.resume()):
            raise self.error()

    @property
    def _name(self) -> str:
        return f"the supervisor of session {self._session}" + (f" (pid {self.pid})" if self.pid else "")

    def error(self, outcome: str = "") -> NoAnswerError:
        cause = f"{self._name} {'is stopped, and ' * self.is_stopped}does not answer"
        pid, stop = self.pid or "PID", f"`fumehood stop {self._session}`"
        fix = (
            f"As root, continue it with `kill -CONT {pid}`."
            if self.is_stopped
            else f"It may be busy. If it stays so, run `kill -KILL {pid}` and {stop} as root."
        )
        return NoAnswerError(f"{cause}; {outcome}" if outcome else cause, f"{fix} The rules still hold.")


def await_message(channel: SupervisorChannel, while_waiting: Callable[[], object]) -> None:
    """`while_waiting` raises to give up."""
    while not wait_for([channel.fileno()], _TICK_SECONDS):
        while_waiting()


def connect(
    state: StateFolder, session: str, while_waiting: Callable[[], object]
) -> SupervisorChannel | None:
    """None if no supervisor listens. The queue of one that accepts nobody fills up."""
    while True:
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        with connection:
            try:
                state.at_socket(session, connection.connect)
            except (FileNotFoundError, ConnectionRefusedError):
                return None
            except PermissionError:
                raise _refusal() from None
            except BlockingIOError:
                time.sleep(_TICK_SECONDS)
            else:
                connection.setblocking(True)
                return Channel.adopt(connection.detach())
        while_waiting()


def waiting_asks(state: StateFolder, session: str) -> list[WaitingAsk]:
    return cast("WaitingAsks", _request(state, session, {"kind": "asks"}))["asks"]


def decide(
    state: StateFolder,
    session: str,
    ask: str,
    decision: str,
    answer: str | None,
    sudo_user: str | None,
    *,
    for_session: bool = False,
) -> None:
    _request(
        state,
        session,
        {
            "kind": "settle",
            "id": ask,
            "decision": decision,
            "answer": answer,
            "sudo_user": sudo_user,
            "for_session": for_session,
        },
    )


def grant(state: StateFolder, session: str, rules: dict[str, list[str]], sudo_user: str | None) -> list[str]:
    """Returns lines for the user."""
    answer = _request(state, session, {"kind": "grant", "rules": rules, "sudo_user": sudo_user})
    return cast("Granted", answer)["notes"]


def _request(state: StateFolder, session: str, message: ToSupervisor) -> FromSupervisor:
    """The answer has the request's own kind."""
    check = partial(SupervisorWatch(session, supervisor_pid(state, session)).check, _FOR_A_REQUEST)
    if supervisor := connect(state, session, check):
        with supervisor.socket:
            supervisor.send(message)
            await_message(supervisor, check)
            answer = supervisor.receive()
        if answer["kind"] == "error":
            raise supervisor.error_for(answer, "supervisor")
        if answer["kind"] != "closed" and answer["kind"] == message["kind"]:
            return answer
    raise GoneError(
        f"the supervisor of session {session} does not answer",
        "See `fumehood ls`: the session may have ended.",
    )
