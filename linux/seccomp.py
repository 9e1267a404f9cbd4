"""Builds and installs a seccomp filter from a list of refusals."""

import ctypes
import errno
import struct
from collections.abc import Iterable
from typing import NamedTuple

from fumehood.linux import libc

_LOAD, _JUMP_EQUAL, _JUMP_AT_LEAST, _JUMP_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_X86_64 = 0xC000003E
_KILL_PROCESS, _ERRNO, _ALLOW = 0x80000000, 0x00050000, 0x7FFF0000
_HOLD = 0x7FC00000
_SET_FILTER = 1
NEW_LISTENER, _WAIT_KILLABLY = 0x8, 0x20


class Refusal(NamedTuple):
    """A system call that fails: always, or when an argument's low half has a value or one of some bits."""

    number: int
    error: int
    argument: int | None = None
    equals: int = 0
    any_bit: int = 0


def _instruction(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def install(refusals: Iterable[Refusal], *, first_unknown: int) -> None:
    """A call of another architecture kills the process. From `first_unknown` on, calls are absent."""
    program = [
        _instruction(_LOAD, _ARCHITECTURE),
        _instruction(_JUMP_EQUAL, _X86_64, 1),
        _instruction(_RETURN, _KILL_PROCESS),
        _instruction(_LOAD, _NUMBER),
        _instruction(_JUMP_AT_LEAST, first_unknown, 0, 1),
        _instruction(_RETURN, _ERRNO | errno.ENOSYS),
    ]
    for refusal in refusals:
        body = [_instruction(_RETURN, _ERRNO | refusal.error)]
        if refusal.argument is not None:
            test = (_JUMP_ANY_BIT, refusal.any_bit) if refusal.any_bit else (_JUMP_EQUAL, refusal.equals)
            load = _instruction(_LOAD, _ARGUMENTS + 8 * refusal.argument)
            body = [load, _instruction(*test, 0, 1), *body, _instruction(_LOAD, _NUMBER)]
        program += [_instruction(_JUMP_EQUAL, refusal.number, 0, len(body)), *body]
    program.append(_instruction(_RETURN, _ALLOW))
    _load(program, 0)


def hold(numbers: Iterable[int]) -> int:
    """These calls then wait for whoever has the listener that is returned. Without it, they give ENOSYS."""
    program = [_instruction(_LOAD, _NUMBER)]
    for number in numbers:
        program += [_instruction(_JUMP_EQUAL, number, 0, 1), _instruction(_RETURN, _HOLD)]
    return _load([*program, _instruction(_RETURN, _ALLOW)], NEW_LISTENER | _WAIT_KILLABLY)


def _load(program: list[bytes], flags: int) -> int:
    code = ctypes.create_string_buffer(b"".join(program))
    return libc.syscall(
        "seccomp", _SET_FILTER, flags, struct.pack("HP", len(program), ctypes.addressof(code))
    )
