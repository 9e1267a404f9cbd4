"""Lets a gateway, which lives in the host's network, make sockets in its session's private one."""

import os
import socket
import struct

from fumehood.linux import libc
from fumehood.linux.identity import Identity, become_powerless

_REQUEST = struct.Struct("iii")  # the arguments of socket()
_PATIENCE_SECONDS = 5


def serve_sockets(gateway: socket.socket, namespace: int, owner: Identity) -> None:
    """In a fork of root's, which ends when the gateway does."""
    libc.prctl(libc.PR_SET_NAME, "fumehood-ports")
    libc.setns(namespace, libc.CLONE_NEWNET)
    os.close(namespace)
    become_powerless(owner)
    while request := gateway.recv(_REQUEST.size):
        try:
            with socket.socket(*_REQUEST.unpack(request)) as made:
                socket.send_fds(gateway, [b"\0"], [made.fileno()])
        except OSError as error:
            gateway.send(bytes([error.errno or 1]))


def request_socket(source: socket.socket, family: int, kind: int, protocol: int) -> socket.socket:
    """As socket.socket."""
    source.settimeout(_PATIENCE_SECONDS)
    source.send(_REQUEST.pack(family, kind, protocol))
    try:
        answer, descriptors, _, _ = socket.recv_fds(source, 1, 1)
    except TimeoutError:
        # A late answer would be taken for the next request's.
        source.shutdown(socket.SHUT_RDWR)
        raise
    if not descriptors:
        raise OSError(number := int.from_bytes(answer), os.strerror(number))
    return socket.socket(family, kind, protocol, descriptors[0])
