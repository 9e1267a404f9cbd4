"""Users, and acting as one: for a moment, or for good."""

import errno
import os
import pwd
import struct
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.linux import libc

_CAPABILITY_HEADER = struct.pack("Ii", 0x20080522, 0)
_CAPABILITY_SETS = struct.Struct("6I")
_FILE_CAPABILITIES = 0x1F  # CHOWN, DAC_OVERRIDE, DAC_READ_SEARCH, FOWNER, FSETID
_READ_ANY_FILE, _SET_IDS = 1 << 2, 1 << 6 | 1 << 7
_NOROOT_AND_LOCKED = 0x3


class Identity(NamedTuple):
    name: str
    uid: int
    gid: int
    groups: tuple[int, ...]


@contextmanager
def file_rights_of(user: Identity | None) -> Iterator[None]:
    """Inside, root's file accesses are checked as the user's. Signals and tracing still treat it as root.

    With no user, or in a process that is not root's, nothing changes.
    """
    if user is None or os.geteuid() != 0:
        yield
        return
    groups = os.getgroups()
    held = bytearray(_CAPABILITY_SETS.size)
    libc.syscall("capget", _CAPABILITY_HEADER, held)
    effective, *others = _CAPABILITY_SETS.unpack(held)
    os.setgroups(user.groups)
    gid, uid = libc.syscall("setfsgid", user.gid), libc.syscall("setfsuid", user.uid)
    # A session of uid 0 has none of these either.
    libc.syscall(
        "capset", _CAPABILITY_HEADER, _CAPABILITY_SETS.pack(effective & ~_FILE_CAPABILITIES, *others)
    )
    try:
        yield
    finally:
        libc.syscall("setfsuid", uid)
        libc.syscall("capset", _CAPABILITY_HEADER, held)
        libc.syscall("setfsgid", gid)
        os.setgroups(groups)


def open_as(user: Identity | None, path: str, *, link_itself: bool = False) -> int:
    """For root: an O_PATH descriptor, if the user can reach the path, or could by a chmod of their own."""
    try:
        with file_rights_of(user):
            return libc.open_without_links(path, link_itself=link_itself)
    except PermissionError:
        if user is None or path == "/":
            raise
    above, name = os.path.split(path)
    folder = open_as(user, above)
    try:
        with nullcontext() if os.fstat(folder).st_uid == user.uid else file_rights_of(user):
            return libc.open_without_links(name, link_itself=link_itself, folder=folder)
    finally:
        os.close(folder)


def become(user: Identity) -> None:
    os.setgroups(user.groups)
    os.setresgid(user.gid, user.gid, user.gid)
    os.setresuid(user.uid, user.uid, user.uid)


def _keep_capabilities(mask: int) -> None:
    libc.syscall("capset", _CAPABILITY_HEADER, _CAPABILITY_SETS.pack(mask, mask, 0, 0, 0, 0))


def begin_dropping(user: Identity) -> None:
    """As `become`, but it can still read any file and `take_file_rights`, until `drop_capabilities`.

    No exec brings a capability back, even for uid 0.
    """
    libc.prctl(libc.PR_SET_SECUREBITS, _NOROOT_AND_LOCKED)
    libc.prctl(libc.PR_SET_KEEPCAPS, 1)
    for capability in range(64):
        try:
            libc.prctl(libc.PR_CAPBSET_DROP, capability)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            break
    become(user)
    _keep_capabilities(_READ_ANY_FILE | _SET_IDS)
    libc.prctl(libc.PR_SET_NO_NEW_PRIVS, 1)
    libc.prctl(libc.PR_SET_DUMPABLE, 0)


def take_file_rights(user: Identity) -> None:
    """For good. Signals and tracing go on treating this process as the user that it is."""
    os.setgroups(user.groups)
    libc.syscall("setfsgid", user.gid)
    libc.syscall("setfsuid", user.uid)
    _keep_capabilities(_READ_ANY_FILE)
    libc.prctl(libc.PR_SET_DUMPABLE, 0)


def drop_capabilities() -> None:
    _keep_capabilities(0)


def become_powerless(user: Identity) -> None:
    """As `become`, but even uid 0 keeps no capability, and no exec can bring one back."""
    begin_dropping(user)
    drop_capabilities()


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def named_user(name: str) -> Identity:
    try:
        entry = pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
    except (KeyError, OverflowError):
        if name.isdecimal() and int(name) < 2**32 - 1:
            return Identity(name, int(name), int(name), ())
        raise FumehoodError(
            f"there is no user {name}", "Give --user a login name or a numeric uid."
        ) from None
    return Identity(
        entry.pw_name, entry.pw_uid, entry.pw_gid, (*os.getgrouplist(entry.pw_name, entry.pw_gid),)
    )
