"""Who is at the far end of a Unix socket, by the kernel's word."""

import errno
import os
import re
import socket
import struct

from fumehood.linux.signals import wait_for

_CREDENTIALS = struct.Struct("iII")
_SO_PEERPIDFD = 77
_AGENT_LEAF = r"/fumehood-\w+/agent( \(deleted\))?$"


def has_gone(connection: socket.socket) -> bool:
    """Then its pid may be another process's by now. Kernels before 6.5 cannot tell."""
    try:
        process = connection.getsockopt(socket.SOL_SOCKET, _SO_PEERPIDFD)
    except OSError as error:
        return error.errno != errno.ENOPROTOOPT
    try:
        return bool(wait_for([process], 0))
    finally:
        os.close(process)


def credentials_of(connection: socket.socket) -> tuple[int, int, int]:
    """Its pid, uid and gid when it connected."""
    return _CREDENTIALS.unpack(
        connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    )


def peer_of(connection: socket.socket) -> tuple[int, int] | None:
    """Its pid and uid, unless it has gone."""
    pid, uid, _ = credentials_of(connection)
    return None if has_gone(connection) else (pid, uid)


def is_a_sessions(cgroup: str) -> bool:
    return re.search(_AGENT_LEAF, cgroup) is not None
