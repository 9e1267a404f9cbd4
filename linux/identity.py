"""Users, and acting as one: for a moment, or for good."""

import ctypes
import errno
import os
import pwd
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.linux import libc

_CAPABILITY_HEADER = struct.pack("Ii", 0x20080522, 0)
_CAPABILITY_SETS = struct.Struct("6I")
_FILE_CAPABILITIES = 0x1F  # CHOWN, DAC_OVERRIDE, DAC_READ_SEARCH, FOWNER, FSETID
_NOROOT_AND_LOCKED = 0x3


class Identity(NamedTuple):
    name: str
    uid: int
    gid: int
    groups: tuple[int, ...]


@contextmanager
def file_rights_of(user: Identity) -> Iterator[None]:
    """Inside, root's file accesses are checked as the user's. Signals and tracing still treat it as root."""
    groups = os.getgroups()
    held = ctypes.create_string_buffer(_CAPABILITY_SETS.size)
    libc.syscall("capget", _CAPABILITY_HEADER, held)
    effective, *others = _CAPABILITY_SETS.unpack(held.raw)
    os.setgroups(user.groups)
    libc.syscall("setfsgid", user.gid)
    libc.syscall("setfsuid", user.uid)
    # A session of uid 0 has none of these either.
    libc.syscall(
        "capset", _CAPABILITY_HEADER, _CAPABILITY_SETS.pack(effective & ~_FILE_CAPABILITIES, *others)
    )
    try:
        yield
    finally:
        libc.syscall("setfsuid", 0)
        libc.syscall("capset", _CAPABILITY_HEADER, held)
        libc.syscall("setfsgid", os.getegid())
        os.setgroups(groups)


def become(user: Identity) -> None:
    os.setgroups(user.groups)
    os.setresgid(user.gid, user.gid, user.gid)
    os.setresuid(user.uid, user.uid, user.uid)


def become_powerless(user: Identity) -> None:
    """As `become`, but even uid 0 keeps no capability, and no exec can bring one back."""
    libc.prctl(libc.PR_SET_SECUREBITS, _NOROOT_AND_LOCKED)
    for capability in range(64):
        try:
            libc.prctl(libc.PR_CAPBSET_DROP, capability)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            break
    become(user)
    libc.syscall("capset", _CAPABILITY_HEADER, bytes(_CAPABILITY_SETS.size))
    libc.prctl(libc.PR_SET_NO_NEW_PRIVS, 1)
    libc.prctl(libc.PR_SET_DUMPABLE, 0)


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
