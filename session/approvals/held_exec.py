"""What a held exec asks for, read from its caller's memory. The caller can still change that."""

import errno
import os
import re
import signal
import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from fumehood.linux.arch import call_number
from fumehood.linux.libc import AT_FDCWD, open_in_root
from fumehood.linux.procfs import parse_stat, parse_status
from fumehood.linux.seccomp import HeldCall
from fumehood.session.monitor_link import MonitorLink

MAX_ARGUMENTS, MAX_BYTES = 100_000, 6 << 20
_PAGE = _PATH_MAX = 4096
_POINTER = struct.Struct("Q")
_INT = 0xFFFFFFFF
_OWN_FILE = r"(?:/proc/(?:thread-)?self|/dev(?=/fd/))/+(cwd|root|exe|fd/+[0-9]{1,10})(?:/+(.*))?"
_ENDING = sum(1 << each - 1 for each in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM))


class Target(NamedTuple):
    """The file that a spelling leads to."""

    path: str
    device: int
    inode: int

    def is_at(self, path: str) -> bool:
        with suppress(OSError):
            status = os.stat(path)
            return path == self.path or (status.st_dev, status.st_ino) == (self.device, self.inode)
        return path == self.path


class _Memory:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._number, self._page = -1, b""

    def close(self) -> None:
        os.close(self._descriptor)

    def _read(self, size: int, address: int) -> bytes:
        try:
            return os.pread(self._descriptor, size, address)
        except OverflowError:
            raise OSError("no such address") from None

    def pointers(self, address: int) -> Iterator[int]:
        """Up to the first null."""
        while True:
            data = self._read(_PAGE, address)
            if not (size := len(data) - len(data) % _POINTER.size):
                raise OSError("no such address")
            for (pointer,) in _POINTER.iter_unpack(data[:size]):
                if not pointer:
                    return
                yield pointer
            address += size

    def string(self, address: int, most: int, too_long: int) -> str:
        parts = []
        while most > 0:
            number, offset = divmod(address, _PAGE)
            if number != self._number:
                self._number, self._page = number, self._read(_PAGE, number * _PAGE)
            end = self._page.find(0, offset, offset + most)
            parts.append(self._page[offset : end if end >= 0 else _PAGE])
            if end >= 0:
                return os.fsdecode(b"".join(parts))
            address, most = address + _PAGE - offset, most - (_PAGE - offset)
        raise OSError(too_long, os.strerror(too_long))


class HeldExec:
    """What cannot be read, or only in part, raises OSError."""

    def __init__(self, call: HeldCall, monitor: MonitorLink) -> None:
        self.call, self._monitor = call, monitor
        arguments = (AT_FDCWD, *call.arguments) if call.number == call_number("execve") else call.arguments
        self._folder, self._name, self._argv = arguments[:3]

    @cached_property
    def pid(self) -> int:
        with suppress(OSError, KeyError):
            return int(self._status()["Tgid"][0])
        return self.call.thread

    def _status(self) -> dict[str, list[str]]:
        return parse_status(self._monitor.read(self.call.thread, "status"))

    def _memory(self) -> "closing[_Memory]":
        return closing(_Memory(self._monitor.open(self.call.thread, "mem")))

    @cached_property
    def cwd(self) -> str:
        return self._monitor.link(self.call.thread, "cwd")

    @cached_property
    def program(self) -> str:
        """As the session sees it."""
        with self._memory() as memory:
            name = memory.string(self._name, _PATH_MAX, errno.ENAMETOOLONG)
        is_cwd = self._folder & _INT == AT_FDCWD & _INT or name.startswith("/")
        start = self.cwd if is_cwd else self._monitor.link(self.call.thread, f"fd/{self._folder & _INT}")
        return os.path.join(start, name).rstrip("/")

    def _open(self) -> int:
        own = re.fullmatch(_OWN_FILE, self.program, re.DOTALL)
        start = self._monitor.open(self.call.thread, os.path.normpath(own[1]) if own else "root")
        try:
            if own is None:
                return open_in_root(start, self.program)
            return os.open(own[2], os.O_PATH, dir_fd=start) if own[2] else os.dup(start)
        finally:
            os.close(start)

    def target(self) -> Target | None:
        """By the session's own mounts."""
        _ = self.program  # if it cannot be read, that is no absent file
        try:
            descriptor = self._open()
        except OSError:
            return None
        try:
            status = os.fstat(descriptor)
            return Target(os.readlink(f"/proc/self/fd/{descriptor}"), status.st_dev, status.st_ino)
        finally:
            os.close(descriptor)

    def is_absent(self) -> bool:
        """As most are in a search of PATH."""
        if self.call.number != call_number("execve") or self.program.startswith(("/proc/", "/dev/")):
            return False
        try:
            os.close(self._open())
        except (FileNotFoundError, NotADirectoryError):
            return True
        except OSError:
            pass
        return False

    def argv(self, first: int | None = None) -> list[str]:
        words: list[str] = []
        room = MAX_BYTES
        with self._memory() as memory:
            for address in islice(memory.pointers(self._argv) if self._argv else (), first):
                if len(words) == MAX_ARGUMENTS:
                    raise OSError(errno.E2BIG, os.strerror(errno.E2BIG))
                words.append(memory.string(address, room, errno.E2BIG))
                room -= len(words[-1])
        return words

    def identity(self) -> tuple[int, int]:
        """The process, and when it started: a pid alone may come again."""
        return self.pid, parse_stat(self._monitor.read(self.pid, "stat")).started

    def is_told_to_end(self) -> bool:
        """A signal that is caught or blocked does not break the wait, and dash blocks them all."""
        with suppress(OSError):
            status = self._status()
            return any(int(status[name][0], 16) & _ENDING for name in ("SigPnd", "ShdPnd") if name in status)
        return False
