"""Asks the kernel about the socket at the far end of a TCP connection over IPv4 loopback."""

import errno
import socket
import struct
from typing import NamedTuple

_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST, _CGROUP_ID = 4, 20, 1, 21
_HEADER = struct.Struct("IHHII")
_ATTRIBUTE = struct.Struct("HH")
_COOKIE_AT, _ANSWER_SIZE = 44, 72  # within struct inet_diag_msg
_ALL = 0xFFFFFFFF


class TcpPeer(NamedTuple):
    cookie: int
    cgroup_id: int | None


def tcp_peer(near: tuple[str, int], far: tuple[str, int]) -> TcpPeer:
    ends = struct.pack(">HH16s16s", far[1], near[1], socket.inet_aton(far[0]), socket.inet_aton(near[0]))
    request = (
        struct.pack("BBxxI", socket.AF_INET, socket.IPPROTO_TCP, _ALL)
        + ends
        + struct.pack("III", 0, _ALL, _ALL)
    )
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _REQUEST, 0, 0) + request)
        answer = kernel.recv(4096)
    body = answer[_HEADER.size :]
    # With no such connection the kernel answers for a listener on that port, which has no far end.
    if _HEADER.unpack_from(answer)[1] != _BY_FAMILY or body[4:8] != ends[:4]:
        raise OSError(errno.ENOTCONN, "the far end has gone")
    cookie, offset = struct.unpack_from("=Q", body, _COOKIE_AT)[0], _ANSWER_SIZE
    while offset < len(body):
        length, kind = _ATTRIBUTE.unpack_from(body, offset)
        if kind == _CGROUP_ID:
            return TcpPeer(cookie, struct.unpack_from("=Q", body, offset + _ATTRIBUTE.size)[0])
        offset += max(_ATTRIBUTE.size, (length + 3) & ~3)
    return TcpPeer(cookie, None)
