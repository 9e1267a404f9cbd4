"""Asks the kernel about TCP sockets: which is at a connection's far end, and which cgroups are on a port."""

import errno
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

_NETLINK_SOCK_DIAG, _BY_FAMILY, _DONE, _CGROUP_ID = 4, 20, 3, 21
_REQUEST, _DUMP_REQUEST = 0x1, 0x301
_HEADER = struct.Struct("IHHII")
_ATTRIBUTE = struct.Struct("HH")
_COOKIE_AT, _ANSWER_SIZE = 44, 72  # within struct inet_diag_msg
_ALL = 0xFFFFFFFF


class TcpPeer(NamedTuple):
    cookie: int
    cgroup_id: int | None


def _request(flags: int, family: int, socket_id: bytes) -> bytes:
    body = struct.pack("BBxxI", family, socket.IPPROTO_TCP, _ALL) + socket_id
    return _HEADER.pack(_HEADER.size + len(body), _BY_FAMILY, flags, 0, 0) + body


def _cgroup_in(answer: bytes) -> int | None:
    offset = _ANSWER_SIZE
    while offset < len(answer):
        length, kind = _ATTRIBUTE.unpack_from(answer, offset)
        if kind == _CGROUP_ID:
            return int(struct.unpack_from("=Q", answer, offset + _ATTRIBUTE.size)[0])
        offset += max(_ATTRIBUTE.size, (length + 3) & ~3)
    return None


def tcp_peer(near: tuple[str, int], far: tuple[str, int]) -> TcpPeer:
    """For a connection over IPv4 loopback."""
    ends = struct.pack(">HH16s16s", far[1], near[1], socket.inet_aton(far[0]), socket.inet_aton(near[0]))
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_request(_REQUEST, socket.AF_INET, ends + struct.pack("III", 0, _ALL, _ALL)))
        answer = kernel.recv(4096)
    body = answer[_HEADER.size :]
    # With no such connection the kernel answers for a listener on that port, which has no far end.
    if _HEADER.unpack_from(answer)[1] != _BY_FAMILY or body[4:8] != ends[:4]:
        raise OSError(errno.ENOTCONN, "the far end has gone")
    return TcpPeer(struct.unpack_from("=Q", body, _COOKIE_AT)[0], _cgroup_in(body))


def cgroups_on_port(port: int) -> set[int]:
    """Listeners are listed first, so one that accepts and closes meanwhile is seen in its connection."""
    answers = (answer for family in (socket.AF_INET, socket.AF_INET6) for answer in _sockets(family, port))
    return {cgroup for cgroup in map(_cgroup_in, answers) if cgroup is not None}


def _sockets(family: int, port: int) -> Iterator[bytes]:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_request(_DUMP_REQUEST, family, struct.pack(">H46x", port)))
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
