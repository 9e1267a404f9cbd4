"""A network namespace with loopback alone, so that no tool under test can reach a network."""

import ctypes
import fcntl
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager

_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), "a network namespace")


@contextmanager
def offline() -> Iterator[None]:
    """For this thread, and all that it starts."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net", "rb") as former:
        _check(libc.unshare(_CLONE_NEWNET))
        try:
            with socket.socket() as handle:
                fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            yield
        finally:
            _check(libc.setns(former.fileno(), _CLONE_NEWNET))
