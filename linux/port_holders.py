"""Asks the kernel which cgroups have a TCP socket, listening or connected, on a local port."""

import errno
import socket
import struct
from collections.abc import Iterator

_NETLINK_SOCK_DIAG, _BY_FAMILY, _DUMP_REQUEST, _DONE, _CGROUP_ID = 4, 20, 0x301, 3, 21
_HEADER = struct.Struct("IHHII")
_ATTRIBUTE = struct.Struct("HH")
_ANSWER_SIZE = 72  # of struct inet_diag_msg
_ALL_STATES = 0xFFFFFFFF


def cgroups_on_port(port: int) -> set[int]:
    """Listeners are listed first, so one that accepts and closes meanwhile is seen in its connection."""
    found = set()
    for family in (socket.AF_INET, socket.AF_INET6):
        for answer in _sockets(family, port):
            offset = _ANSWER_SIZE
            while offset < len(answer):
                length, kind = _ATTRIBUTE.unpack_from(answer, offset)
                if kind == _CGROUP_ID:
                    found.add(struct.unpack_from("=Q", answer, offset + _ATTRIBUTE.size)[0])
                offset += max(_ATTRIBUTE.size, (length + 3) & ~3)
    return found


def _sockets(family: int, port: int) -> Iterator[bytes]:
    request = struct.pack("BBxxI", family, socket.IPPROTO_TCP, _ALL_STATES) + struct.pack(">H46x", port)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _DUMP_REQUEST, 0, 0) + request)
        while True:
            batch, offset = kernel.recv(1 << 16), 0
            while offset < len(batch):
                length, kind, *_ = _HEADER.unpack_from(batch, offset)
                body = batch[offset + _HEADER.size : offset + length]
                if kind == _DONE and not any(body[:4]):
                    return
                if kind != _BY_FAMILY:
                    raise OSError(errno.EIO, "the kernel does not list its sockets")
                yield body
                offset += (length + 3) & ~3
