"""The supervisor's control socket, which knows callers by uid and cgroup."""

import os
import socket
import struct
from collections.abc import Callable

from fumehood.base.errors import FumehoodError
from fumehood.session.cgroup import is_in_a_session
from fumehood.session.channel import Channel
from fumehood.session.state import StateFolder

_CREDENTIALS = struct.Struct("iII")
_PATIENCE_SECONDS = 2


def _at_socket(state: StateFolder, session: str, action: Callable[[str], None]) -> None:
    """By way of a descriptor, since a socket's path has 108 bytes and a state folder's may not."""
    folder = os.open(state.live, os.O_PATH)
    try:
        action(f"/proc/self/fd/{folder}/{session}.socket")
    finally:
        os.close(folder)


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

    def accept(self) -> Channel | None:
        connection, _ = self._listener.accept()
        connection.settimeout(_PATIENCE_SECONDS)
        channel = Channel(connection)
        pid, uid, _ = _CREDENTIALS.unpack(
            connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        )
        try:
            if uid in (0, self._owner_uid) and not is_in_a_session(pid):
                return channel
        except OSError:
            pass
        channel.send_error(
            FumehoodError(
                "only its owner or root can do that to a session", "Run it from outside any session."
            )
        )
        channel.close()
        return None


def connect(state: StateFolder, session: str) -> Channel | None:
    """None if no supervisor listens."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        _at_socket(state, session, connection.connect)
    except (FileNotFoundError, ConnectionRefusedError):
        connection.close()
        return None
    return Channel(connection)
