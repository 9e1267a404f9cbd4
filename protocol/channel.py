"""JSON messages, with descriptors, over a Unix stream socket."""

import json
import os
import socket
import struct
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.text import Json

MAX_DESCRIPTORS = 250
_MAX_MESSAGE = 64 << 20
_LENGTH = struct.Struct("<I")


class Message(NamedTuple):
    kind: str  # "closed" once the other side has gone
    fields: Json
    descriptors: list[int]


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection

    @classmethod
    def pair(cls) -> tuple["Channel", "Channel"]:
        one, other = socket.socketpair()
        return cls(one), cls(other)

    @classmethod
    def adopt(cls, descriptor: int) -> "Channel":
        return cls(socket.socket(fileno=descriptor))

    def fileno(self) -> int:
        return self.socket.fileno()

    def close(self) -> None:
        self.socket.close()

    def send(self, kind: str, descriptors: Sequence[int] = (), /, **fields: object) -> None:
        """A peer that has gone is no error here. The next `receive` tells."""
        body = json.dumps([kind, fields]).encode()
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", descriptors))] if descriptors else []
        data = _LENGTH.pack(len(body)) + body
        try:
            sent = self.socket.sendmsg([data], rights)
            if sent < len(data):
                self.socket.sendall(data[sent:])
        except (ConnectionError, TimeoutError):
            return

    def send_error(self, error: FumehoodError) -> None:
        self.send("error", cause=error.cause, fix=error.fix)

    def receive(self) -> Message:
        descriptors = array("i")
        try:
            space = socket.CMSG_SPACE(MAX_DESCRIPTORS * descriptors.itemsize)
            start, rights, _, _ = self.socket.recvmsg(_LENGTH.size, space, socket.MSG_CMSG_CLOEXEC)
            for _, _, data in rights:
                descriptors.frombytes(data)
            (length,) = _LENGTH.unpack(start)
            body = bytearray()
            while len(body) < length <= _MAX_MESSAGE and (part := self.socket.recv(length - len(body))):
                body += part
            kind, fields = json.loads(body)
            return Message(str(kind), dict(fields), list(descriptors))
        except (OSError, ValueError, TypeError, RecursionError, struct.error):
            for descriptor in descriptors:
                os.close(descriptor)
            return Message("closed", {}, [])

    def expect(self, kind: str, peer: str) -> Message:
        message = self.receive()
        if message.kind == "error":
            raise FumehoodError(message.fields["cause"], message.fields["fix"])
        if message.kind != kind:
            raise FumehoodError(
                f"the session's {peer} went away", "See whether it was killed (`dmesg`), and try again."
            )
        return message
