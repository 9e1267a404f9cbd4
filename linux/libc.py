"""System calls that Python does not wrap, or not if it was built for an old glibc, as conda-forge's is.

A member's client makes none, so ctypes is imported late.
"""

import os
import struct
from collections.abc import Callable, Iterable
from functools import cache

from fumehood.linux.arch import call_number

CLONE_NEWNS = 0x00020000
CLONE_NEWIPC = 0x08000000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000
AT_FDCWD = -100

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_SET_KEEPCAPS = 8
PR_SET_NAME = 15
PR_CAPBSET_DROP = 24
PR_SET_SECUREBITS = 28
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38

_RESOLVE_NO_SYMLINKS, _RESOLVE_IN_ROOT = 0x4, 0x10
_MFD_CLOEXEC = 1

Argument = int | str | bytes | bytearray | None  # the kernel may write to a bytearray


@cache
def _raw_syscall() -> Callable[[Iterable[Argument]], int]:
    """As in the kernel, a failure is a negative errno."""
    import ctypes

    function = ctypes.CDLL(None, use_errno=True).syscall
    function.restype = ctypes.c_long

    def convert(argument: Argument) -> object:
        if isinstance(argument, int):
            return ctypes.c_long(argument)
        if isinstance(argument, bytearray):
            return ctypes.byref(ctypes.c_char.from_buffer(argument))
        return os.fsencode(argument) if isinstance(argument, str) else argument

    def call(arguments: Iterable[Argument]) -> int:
        result: int = function(*map(convert, arguments))
        return -ctypes.get_errno() if result == -1 else result

    return call


def syscall(name: str, *arguments: Argument, subject: str | None = None) -> int:
    if (result := _raw_syscall()((call_number(name), *arguments))) < 0:
        raise OSError(-result, os.strerror(-result), f"{name} {subject}" if subject else name)
    return result


def prctl(option: int, first: Argument = 0, second: Argument = 0) -> None:
    syscall("prctl", option, first, second, 0, 0)


def unshare(flags: int) -> None:
    syscall("unshare", flags)


def setns(descriptor: int, kind: int) -> None:
    syscall("setns", descriptor, kind)


def memfd_create(name: str) -> int:
    return syscall("memfd_create", name, _MFD_CLOEXEC)


def pidfd_open(pid: int) -> int:
    return syscall("pidfd_open", pid, 0)


def pidfd_send_signal(process: int, number: int) -> None:
    syscall("pidfd_send_signal", process, number, None, 0)


def pidfd_getfd(process: int, descriptor: int) -> int:
    return syscall("pidfd_getfd", process, descriptor, 0)


def open_without_links(path: str, *, link_itself: bool = False, folder: int = AT_FDCWD) -> int:
    """An O_PATH descriptor. A resolved path has no symlink in it, unless someone has just put one there."""
    how = struct.pack("QQQ", os.O_PATH | os.O_CLOEXEC | os.O_NOFOLLOW * link_itself, 0, _RESOLVE_NO_SYMLINKS)
    return syscall("openat2", folder, path, how, len(how), subject=path)


def open_in_root(root: int, path: str) -> int:
    """An O_PATH descriptor, with every symlink resolved as if `root` were the top."""
    how = struct.pack("QQQ", os.O_PATH | os.O_CLOEXEC, 0, _RESOLVE_IN_ROOT)
    return syscall("openat2", root, path, how, len(how), subject=path)


def filesystem_magic(path: str) -> int:
    answer = bytearray(120)
    syscall("statfs", path, answer, subject=path)
    return int.from_bytes(answer[:4], "little")


def close_all_but(keep: Iterable[int]) -> None:
    """Also points the standard streams at /dev/null, so that a caller's pipe sees its end."""
    null = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(null, stream)
    start = 3
    for descriptor in (*sorted(keep), 2**31 - 1):
        # Some builds of Python have an os.closerange that tries each number in turn.
        if start < descriptor:
            syscall("close_range", start, descriptor - 1, 0)
        start = max(start, descriptor + 1)
