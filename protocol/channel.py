"""Messages, with descriptors, over a Unix stream socket."""

from __future__ import annotations

import os
import socket
import struct
from array import array
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Generic, TypeVar, cast

from fumehood.base.errors import FumehoodError
from fumehood.protocol import envelope

if TYPE_CHECKING:
    from fumehood.protocol.messages import Closed, Failure

MAX_DESCRIPTORS = 250
_MAX_MESSAGE = 64 << 20
_LENGTH, _CREDENTIALS = struct.Struct("<I"), struct.Struct("iII")

Sent = TypeVar("Sent", bound=Mapping[str, object])
Received = TypeVar("Received", bound=Mapping[str, object])


class Channel(Generic[Sent, Received]):
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.peer_version = envelope.VERSION  # as its latest message had it
        self.sender_pid: int | None = None  # of the latest message, if the socket has SO_PASSCRED
        self.max_message = _MAX_MESSAGE

    @classmethod
    def adopt(cls, descriptor: int) -> Channel[Sent, Received]:
        return cls(socket.socket(fileno=descriptor))

    def fileno(self) -> int:
        return self.socket.fileno()

    def close(self) -> None:
        self.socket.close()

    def send(self, message: Sent | Failure, descriptors: Sequence[int] = ()) -> None:
        """A peer that has gone is no error here. The next `receive` tells."""
        body = envelope.encode(message)
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", descriptors))] if descriptors else []
        data = _LENGTH.pack(len(body)) + body
        try:
            sent = self.socket.sendmsg([data], rights)
            if sent < len(data):
                self.socket.sendall(data[sent:])
        except (ConnectionError, TimeoutError):
            return

    def send_error(self, error: FumehoodError) -> None:
        self.send(envelope.failure(error))

    def receive(self) -> Received | Failure | Closed:
        message, descriptors = self.receive_with_descriptors()
        for descriptor in descriptors:
            os.close(descriptor)
        return message

    def receive_with_descriptors(self) -> tuple[Received | Failure | Closed, list[int]]:
        body, descriptors = self.receive_bytes()
        try:
            message, self.peer_version = envelope.decode(body)
            return cast("Received", message), descriptors
        except ValueError:
            for descriptor in descriptors:
                os.close(descriptor)
            return {"kind": "closed"}, []

    def receive_bytes(self) -> tuple[bytearray, list[int]]:
        """The bytes are empty unless the whole message came."""
        descriptors = array("i")
        with suppress(OSError, struct.error):
            space = socket.CMSG_SPACE(MAX_DESCRIPTORS * descriptors.itemsize)
            space += socket.CMSG_SPACE(_CREDENTIALS.size)
            start, extras, _, _ = self.socket.recvmsg(_LENGTH.size, space, socket.MSG_CMSG_CLOEXEC)
            self.sender_pid = None
            for _, kind, data in extras:
                if kind == socket.SCM_RIGHTS:
                    descriptors.frombytes(data)
                elif kind == socket.SCM_CREDENTIALS:
                    self.sender_pid = _CREDENTIALS.unpack(data)[0]
            (length,) = _LENGTH.unpack(start)
            body = bytearray()
            while len(body) < length <= self.max_message and (part := self.socket.recv(length - len(body))):
                body += part
            if len(body) == length:
                return body, list(descriptors)
        return bytearray(), list(descriptors)

    def error_for(self, message: Received | Failure | Closed, peer: str) -> FumehoodError:
        """For a message that is not the awaited one."""
        if message["kind"] == "error":
            return envelope.error_in(cast("Failure", message), self.peer_version)
        return FumehoodError(
            f"the session's {peer} went away", "See whether it was killed (`dmesg`), and try again."
        )
