"""A network namespace's loopback device, and listeners on it."""

import errno
import fcntl
import socket
import struct
from collections.abc import Sequence
from contextlib import ExitStack, suppress

LOOPBACK = ("127.0.0.1", "::1")
_NO_IPV6 = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)
_SET_FLAGS, _SET_ADDRESS, _UP, _LOOPBACK_INDEX = 0x8914, 0x8916, 1, 1
_BACKLOG, _TRIES = 1024, 20


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def bring_up(ipv4: str, ipv6: str) -> None:
    """With two more addresses: getaddrinfo() takes a family that has only its loopback address for absent."""
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        fcntl.ioctl(
            handle, _SET_ADDRESS, struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(ipv4))
        )
    with suppress(OSError), socket.socket(socket.AF_INET6) as handle:  # the host may have IPv6 off
        packed = socket.inet_pton(socket.AF_INET6, ipv6)
        fcntl.ioctl(handle, _SET_ADDRESS, struct.pack("16sIi", packed, 128, _LOOPBACK_INDEX))


def listen_at(address: str, port: int, kind: socket.SocketKind = socket.SOCK_STREAM) -> socket.socket:
    with ExitStack() as on_failure:
        listener = on_failure.enter_context(socket.socket(family_of(address), kind))
        # On a UDP socket it would let a stranger share the port.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
        listener.bind((address, port))
        if kind == socket.SOCK_STREAM:
            listener.listen(_BACKLOG)
        on_failure.pop_all()
    return listener


def listen_on_both(port: int = 0, kind: socket.SocketKind = socket.SOCK_STREAM) -> list[socket.socket]:
    """On 127.0.0.1 and, if it exists, on ::1, since `localhost` may mean either. The port 0 is any."""
    tries_left = 0 if port else _TRIES
    while True:
        first = listen_at(LOOPBACK[0], port, kind)
        try:
            return [first, listen_at(LOOPBACK[1], port_of([first]), kind)]
        except OSError as error:
            if error.errno in _NO_IPV6:
                return [first]
            first.close()
            if (tries_left := tries_left - 1) < 0:
                raise


def port_of(listeners: Sequence[socket.socket]) -> int:
    return int(listeners[0].getsockname()[1]) if listeners else 0
