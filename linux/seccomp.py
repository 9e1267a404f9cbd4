"""Seccomp filters: calls that are refused, and calls that are held until another process answers them."""

import ctypes
import errno
import fcntl
import select
import struct
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from fumehood.linux import libc
from fumehood.linux.arch import call_number, processor
from fumehood.linux.call_numbers import FIRST_UNKNOWN_CALL

_LOAD, _JUMP_EQUAL, _JUMP_AT_LEAST, _JUMP_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_KILL_PROCESS, _ERRNO, _ALLOW = 0x80000000, 0x00050000, 0x7FFF0000
_HOLD = 0x7FC00000
_SET_FILTER = 1
NEW_LISTENER, _WAIT_KILLABLY = 0x8, 0x20
_RECEIVE, _SEND, _IS_VALID = 0xC0502100, 0xC0182101, 0x40082102
_CALL = struct.Struct("QI4xi4x8x6Q")
_ANSWER = struct.Struct("QqiI")
_CONTINUE = 1


class Refusal(NamedTuple):
    """A system call that fails: always, or when an argument's low half has a value or one of some bits."""

    call: str
    error: int
    argument: int | None = None
    equals: int = 0
    any_bit: int = 0


def _instruction(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def install(refusals: Iterable[Refusal]) -> None:
    """A call of another architecture kills the process. Calls newer than those known are absent."""
    program = [
        _instruction(_LOAD, _ARCHITECTURE),
        _instruction(_JUMP_EQUAL, processor().audit_arch, 1),
        _instruction(_RETURN, _KILL_PROCESS),
        _instruction(_LOAD, _NUMBER),
        _instruction(_JUMP_AT_LEAST, FIRST_UNKNOWN_CALL, 0, 1),
        _instruction(_RETURN, _ERRNO | errno.ENOSYS),
    ]
    for numbers in processor().unassigned:
        program += [
            _instruction(_JUMP_AT_LEAST, numbers.start, 0, 2),
            _instruction(_JUMP_AT_LEAST, numbers.stop, 1, 0),
            _instruction(_RETURN, _ERRNO | errno.ENOSYS),
        ]
    for refusal in refusals:
        body = [_instruction(_RETURN, _ERRNO | refusal.error)]
        if refusal.argument is not None:
            test = (_JUMP_ANY_BIT, refusal.any_bit) if refusal.any_bit else (_JUMP_EQUAL, refusal.equals)
            load = _instruction(_LOAD, _ARGUMENTS + 8 * refusal.argument)
            body = [load, _instruction(*test, 0, 1), *body, _instruction(_LOAD, _NUMBER)]
        program += [_instruction(_JUMP_EQUAL, call_number(refusal.call), 0, len(body)), *body]
    program.append(_instruction(_RETURN, _ALLOW))
    _load(program, 0)


def hold(calls: Iterable[str]) -> int:
    """These calls then wait for whoever has the listener that is returned. Without it, they give ENOSYS."""
    program = [_instruction(_LOAD, _NUMBER)]
    for number in map(call_number, calls):
        program += [_instruction(_JUMP_EQUAL, number, 0, 1), _instruction(_RETURN, _HOLD)]
    return _load([*program, _instruction(_RETURN, _ALLOW)], NEW_LISTENER | _WAIT_KILLABLY)


def _load(program: list[bytes], flags: int) -> int:
    code = ctypes.create_string_buffer(b"".join(program))
    return libc.syscall(
        "seccomp", _SET_FILTER, flags, struct.pack("HP", len(program), ctypes.addressof(code))
    )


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
