"""Makes user and network namespaces that are held by descriptors alone, so that none can be left behind."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from fumehood.base.files import write_text
from fumehood.linux import libc
from fumehood.linux.forks import fork

_NO_SETUID_FIXUP = 1 << 2


@contextmanager
def _borrowed_process(flags: int, uids: str, gids: str, creator: int) -> Iterator[int]:
    """Only a process can make a user namespace."""
    ready, announce = os.pipe()

    def hold_namespaces() -> None:
        try:
            if creator:
                # Some hosts let only those with capabilities make one.
                libc.prctl(libc.PR_SET_SECUREBITS, _NO_SETUID_FIXUP)
                os.seteuid(creator)
            libc.unshare(libc.CLONE_NEWUSER | flags)
        except OSError as error:
            os.write(announce, bytes([error.errno or 1]))
            return
        libc.prctl(libc.PR_SET_PDEATHSIG, signal.SIGKILL)
        os.close(ready)
        os.write(announce, b"\0")
        signal.pause()

    child = fork(hold_namespaces)
    os.close(announce)
    try:
        if number := int.from_bytes(os.read(ready, 1)):
            raise OSError(number, os.strerror(number), "unshare")
        write_text(f"/proc/{child}/uid_map", uids)
        write_text(f"/proc/{child}/gid_map", gids)
        yield child
    finally:
        os.close(ready)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def make_id_map(uids: str, gids: str) -> int:
    """A user namespace with these maps, for `mounts.restrict`."""
    with _borrowed_process(0, uids, gids, 0) as pid:
        return os.open(f"/proc/{pid}/ns/user", os.O_RDONLY)


def make_managed_network(uid: int, gid: int, *, creator: int) -> tuple[int, int]:
    """A user namespace whose root is this user, and a network namespace that it may manage.

    Every process of the `creator` uid may manage it too.
    """
    with _borrowed_process(libc.CLONE_NEWNET, f"0 {uid} 1", f"0 {gid} 1", creator) as pid:
        return os.open(f"/proc/{pid}/ns/user", os.O_RDONLY), os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)


def make_network() -> int:
    with in_network(None):
        libc.unshare(libc.CLONE_NEWNET)
        return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@contextmanager
def in_network(namespace: int | None) -> Iterator[None]:
    """A socket that is made inside stays in that namespace. With None, this only comes back at the end."""
    own = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    try:
        if namespace is not None:
            libc.setns(namespace, libc.CLONE_NEWNET)
        yield
    finally:
        libc.setns(own, libc.CLONE_NEWNET)
        os.close(own)
