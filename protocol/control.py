"""The supervisor's control socket, which knows callers by uid and cgroup."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from fumehood.base.errors import FumehoodError
from fumehood.linux.identity import user_name
from fumehood.protocol.channel import Channel
from fumehood.protocol.peers import has_gone, is_in_a_session, peer_of
from fumehood.state.folder import StateFolder

if TYPE_CHECKING:
    from fumehood.protocol.messages import FromSupervisor, Granted, ToSupervisor, WaitingAsk, WaitingAsks

    ClientChannel = Channel[FromSupervisor, ToSupervisor]
    SupervisorChannel = Channel[ToSupervisor, FromSupervisor]

_PATIENCE_SECONDS = 2
_ANSWER_SECONDS = 30


class NoAnswerError(FumehoodError):
    has_timed_out = False  # else the supervisor has gone


def _refusal() -> FumehoodError:
    return FumehoodError(
        "only its owner or root can do that to a session, and only from outside any session",
        "Run it as that user, in a shell of the host.",
    )


def _at_socket(state: StateFolder, session: str, action: Callable[[str], None]) -> None:
    """By way of a descriptor, since a socket's path has 108 bytes and a state folder's may not."""
    folder = os.open(state.live, os.O_PATH)
    try:
        action(f"/proc/self/fd/{folder}/{session}.socket")
    finally:
        os.close(folder)


def signer(client: ClientChannel, sudo_user: str | None) -> str:
    """Who asked. Root may say on whose behalf."""
    if not (peer := peer_of(client.socket)):
        raise _refusal()
    return f"{str(sudo_user)[:64]} as root" if peer[1] == 0 and sudo_user else user_name(peer[1])


class ControlSocket:
    def __init__(self, state: StateFolder, session: str, owner_uid: int) -> None:
        self._owner_uid = owner_uid
        self._listener = socket.socket(socket.AF_UNIX)
        _at_socket(state, session, self._listener.bind)
        os.chmod(state.live_file(session, "socket"), 0o600)
        os.chown(state.live_file(session, "socket"), owner_uid, -1)
        self._listener.listen()

    def fileno(self) -> int:
        return self._listener.fileno()

    def accept(self) -> ClientChannel | None:
        connection, _ = self._listener.accept()
        connection.settimeout(_PATIENCE_SECONDS)
        channel: ClientChannel = Channel(connection)
        with suppress(OSError):
            if (
                (peer := peer_of(connection))
                and peer[1] in (0, self._owner_uid)
                and not is_in_a_session(peer[0])
                and not has_gone(connection)
            ):
                return channel
        channel.send_error(_refusal())
        channel.close()
        return None


def connect(state: StateFolder, session: str) -> SupervisorChannel | None:
    """None if no supervisor listens."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        _at_socket(state, session, connection.connect)
    except (FileNotFoundError, ConnectionRefusedError):
        connection.close()
        return None
    except PermissionError:
        connection.close()
        raise _refusal() from None
    return Channel(connection)


def waiting_asks(state: StateFolder, session: str) -> list[WaitingAsk]:
    return cast("WaitingAsks", _request(state, session, {"kind": "asks"}))["asks"]


def decide(
    state: StateFolder, session: str, ask: str, decision: str, answer: str | None, sudo_user: str | None
) -> None:
    _request(
        state,
        session,
        {"kind": "settle", "id": ask, "decision": decision, "answer": answer, "sudo_user": sudo_user},
    )


def grant(state: StateFolder, session: str, rules: dict[str, list[str]], sudo_user: str | None) -> list[str]:
    """Returns lines for the user."""
    answer = _request(state, session, {"kind": "grant", "rules": rules, "sudo_user": sudo_user})
    return cast("Granted", answer)["notes"]


def _request(state: StateFolder, session: str, message: ToSupervisor) -> FromSupervisor:
    """The answer has the request's own kind."""
    deadline = time.monotonic() + _ANSWER_SECONDS
    if supervisor := connect(state, session):
        supervisor.socket.settimeout(_ANSWER_SECONDS)
        supervisor.send(message)
        answer = supervisor.receive()
        supervisor.close()
        if answer["kind"] == "error":
            raise supervisor.error_for(answer, "supervisor")
        if answer["kind"] != "closed" and answer["kind"] == message["kind"]:
            return answer
    error = NoAnswerError(
        f"the supervisor of session {session} does not answer",
        "See `fumehood ls`: the session may have ended, or its supervisor may be stopped or busy.",
    )
    error.has_timed_out = time.monotonic() >= deadline
    raise error
