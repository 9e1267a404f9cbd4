"""System calls that a seccomp filter holds until another process answers them."""

import fcntl
import select
import struct
from contextlib import suppress
from typing import NamedTuple

_RECEIVE, _SEND, _IS_VALID = 0xC0502100, 0xC0182101, 0x40082102
_CALL = struct.Struct("QI4xi4x8x6Q")
_ANSWER = struct.Struct("QqiI")
_CONTINUE = 1


class HeldCall(NamedTuple):
    ticket: int
    thread: int
    number: int
    arguments: tuple[int, ...]


class HeldCalls:
    def __init__(self, listener: int) -> None:
        self._listener = listener
        self._poll = select.poll()
        self._poll.register(listener, select.POLLIN)

    def fileno(self) -> int:
        return self._listener

    def take(self) -> HeldCall | None:
        """Never waits."""
        while any(events & select.POLLIN for _, events in self._poll.poll(0)):
            buffer = bytearray(_CALL.size)
            # Its caller may have been killed since.
            with suppress(FileNotFoundError):
                fcntl.ioctl(self._listener, _RECEIVE, buffer)
                ticket, thread, number, *arguments = _CALL.unpack(buffer)
                return HeldCall(ticket, thread, number, tuple(arguments))
        return None

    def is_waiting(self, call: HeldCall) -> bool:
        with suppress(FileNotFoundError):
            fcntl.ioctl(self._listener, _IS_VALID, struct.pack("Q", call.ticket))
            return True
        return False

    def answer(self, call: HeldCall, error: int = 0) -> None:
        """Without an error, the call goes ahead."""
        with suppress(FileNotFoundError):
            answer = _ANSWER.pack(call.ticket, 0, -error, 0 if error else _CONTINUE)
            fcntl.ioctl(self._listener, _SEND, bytearray(answer))
