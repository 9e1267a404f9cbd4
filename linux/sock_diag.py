"""Asks the kernel about TCP sockets: which is at a connection's far end, and who listens where."""

import errno
import socket
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from fumehood.linux.loopback import family_of

_NETLINK_SOCK_DIAG, _BY_FAMILY, _DONE, _CGROUP_ID = 4, 20, 3, 21
_REQUEST, _DUMP_REQUEST = 0x1, 0x301
_HEADER = struct.Struct("IHHII")
_ATTRIBUTE = struct.Struct("HH")
_COOKIE_AT, _INODE_AT, _ANSWER_SIZE = 44, 68, 72  # within struct inet_diag_msg
_ALL, _LISTENING = 0xFFFFFFFF, 1 << 10
# As socket.socket. The kernel answers for the network namespace that the socket was made in.
SocketMaker = Callable[[int, int, int], socket.socket]


class TcpPeer(NamedTuple):
    cookie: int
    cgroup_id: int | None
    is_open: bool  # a process still holds it


def _request(flags: int, family: int, socket_id: bytes, states: int = _ALL) -> bytes:
    body = struct.pack("BBxxI", family, socket.IPPROTO_TCP, states) + socket_id
    return _HEADER.pack(_HEADER.size + len(body), _BY_FAMILY, flags, 0, 0) + body


def _cgroup_in(answer: bytes) -> int | None:
    offset = _ANSWER_SIZE
    while offset < len(answer):
        length, kind = _ATTRIBUTE.unpack_from(answer, offset)
        if kind == _CGROUP_ID:
            return int(struct.unpack_from("=Q", answer, offset + _ATTRIBUTE.size)[0])
        offset += max(_ATTRIBUTE.size, (length + 3) & ~3)
    return None


def tcp_peer(near: tuple[str, int], far: tuple[str, int], make: SocketMaker = socket.socket) -> TcpPeer:
    """For a connection over loopback."""
    family = family_of(near[0])
    addresses = (socket.inet_pton(family, each[0]) for each in (far, near))
    ends = struct.pack(">HH16s16s", far[1], near[1], *addresses)
    with make(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_request(_REQUEST, family, ends + struct.pack("III", 0, _ALL, _ALL)))
        answer = kernel.recv(4096)
    body = answer[_HEADER.size :]
    # With no such connection the kernel answers for a listener on that port, which has no far end.
    if _HEADER.unpack_from(answer)[1] != _BY_FAMILY or body[4:8] != ends[:4]:
        raise OSError(errno.ENOTCONN, "the far end has gone")
    cookie = struct.unpack_from("=Q", body, _COOKIE_AT)[0]
    return TcpPeer(cookie, _cgroup_in(body), any(body[_INODE_AT : _INODE_AT + 4]))


def cgroups_on_port(port: int) -> set[int]:
    """Listeners are listed first, so one that accepts and closes meanwhile is seen in its connection."""
    answers = (
        answer
        for family in (socket.AF_INET, socket.AF_INET6)
        for answer in _sockets(family, port, _ALL, socket.socket)
    )
    return {cgroup for cgroup in map(_cgroup_in, answers) if cgroup is not None}


def listeners_of(cgroup_id: int, make: SocketMaker) -> dict[int, list[str]]:
    """The addresses, by port."""
    found: dict[int, list[str]] = {}
    for family, size in ((socket.AF_INET, 4), (socket.AF_INET6, 16)):
        for answer in _sockets(family, 0, _LISTENING, make):
            if _cgroup_in(answer) == cgroup_id:
                port, address = struct.unpack_from(f">4xH2x{size}s", answer)
                found.setdefault(port, []).append(socket.inet_ntop(family, address))
    return found


def _sockets(family: int, port: int, states: int, make: SocketMaker) -> Iterator[bytes]:
    with make(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_request(_DUMP_REQUEST, family, struct.pack(">H46x", port), states))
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
