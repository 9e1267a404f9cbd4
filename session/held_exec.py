"""What a held exec asks for, read from its caller's memory. The caller can still change that."""

import os
import struct
from contextlib import suppress
from functools import cached_property
from io import FileIO

from fumehood.base.files import read_text
from fumehood.enforce.syscall_filter import EXECVE
from fumehood.linux.held_calls import HeldCall
from fumehood.linux.libc import AT_FDCWD, open_in_root

MAX_ARGUMENTS, MAX_BYTES = 20_000, 2 << 20
_PAGE = 4096
_POINTER = struct.Struct("Q")
_INT = 0xFFFFFFFF


def process_of(thread: int) -> int:
    with suppress(OSError, ValueError):
        return int(read_text(f"/proc/{thread}/status").partition("\nTgid:")[2].partition("\n")[0])
    return thread


class HeldExec:
    """What cannot be read raises OSError."""

    def __init__(self, call: HeldCall) -> None:
        self.call = call
        self._proc = f"/proc/{call.thread}"
        arguments = (AT_FDCWD, *call.arguments) if call.number == EXECVE else call.arguments
        self._folder, self._name, self._argv = arguments[:3]

    @cached_property
    def pid(self) -> int:
        return process_of(self.call.thread)

    @cached_property
    def cwd(self) -> str:
        return os.readlink(f"{self._proc}/cwd")

    @cached_property
    def program(self) -> str:
        """As the session sees it."""
        with self._memory() as memory:
            name = _string(memory.fileno(), self._name)
        is_cwd = self._folder & _INT == AT_FDCWD & _INT or name.startswith("/")
        start = self.cwd if is_cwd else os.readlink(f"{self._proc}/fd/{self._folder & _INT}")
        return os.path.join(start, name).rstrip("/")

    def is_absent(self) -> bool:
        """As most are in a search of PATH."""
        if self.call.number != EXECVE or self.program.startswith(("/proc/", "/dev/")):
            return False
        try:
            os.close(open_in_root(f"{self._proc}/root", self.program))
        except (FileNotFoundError, NotADirectoryError):
            return True
        except OSError:
            pass
        return False

    def argv(self, most: int = MAX_ARGUMENTS) -> list[str]:
        words: list[str] = []
        size = 0
        with self._memory() as memory:
            while self._argv and len(words) < most and size < MAX_BYTES:
                place = self._argv + _POINTER.size * len(words)
                (address,) = _POINTER.unpack(
                    _read(memory.fileno(), _POINTER.size, place).ljust(_POINTER.size)
                )
                if not address:
                    break
                words.append(_string(memory.fileno(), address))
                size += len(words[-1])
        return words

    def identity(self) -> tuple[int, str]:
        """The process, and when it started: a pid alone may come again."""
        return self.pid, read_text(f"/proc/{self.pid}/stat").rpartition(")")[2].split()[19]

    def _memory(self) -> FileIO:
        return FileIO(f"{self._proc}/mem")


def _read(memory: int, size: int, address: int) -> bytes:
    try:
        return os.pread(memory, size, address)
    except OverflowError:
        raise OSError("no such address") from None


def _string(memory: int, address: int) -> str:
    text = b""
    while len(text) < MAX_BYTES and (
        page := _read(memory, _PAGE - (address + len(text)) % _PAGE, address + len(text))
    ):
        text += page.partition(b"\0")[0]
        if b"\0" in page:
            break
    return os.fsdecode(text)
