"""The descriptor-based mount calls. A mount is built detached, then attached in one step."""

import os
import struct

from fumehood.linux import libc
from fumehood.linux.identity import Identity, open_as
from fumehood.linux.libc import syscall

READ_ONLY = 0x1
NO_SETUID = 0x2
NO_DEVICES = 0x4
NO_EXEC = 0x8
_IDMAP = 0x100000

_AT_EMPTY_PATH = 0x1000
_AT_RECURSIVE = 0x8000
_OPEN_TREE_CLONE = 1
_MOVE_BY_DESCRIPTORS = 0x4 | 0x40
_FSCONFIG_SET_STRING = 1
_FSCONFIG_CREATE, _FSCONFIG_RECONFIGURE = 6, 7
_FSPICK_EMPTY_PATH = 0x8
_OVERLAY_MAGIC = 0x794C7630
_CLOEXEC = 1
_MS_REC_PRIVATE = 0x4000 | 0x40000
_MS_REC_SLAVE = 0x4000 | 0x80000
_DETACH_NO_FOLLOW = 0x2 | 0x8


def enter_private_namespace() -> None:
    """From here on, no mount travels to the host or from it."""
    libc.unshare(libc.CLONE_NEWNS)
    syscall("mount", None, "/", None, _MS_REC_PRIVATE, None)


def enter_following_namespace() -> None:
    """The host's mounts still arrive, and none travels back."""
    libc.unshare(libc.CLONE_NEWNS)
    syscall("mount", None, "/", None, _MS_REC_SLAVE, None)


def clone(path: str, *, recursive: bool, link_itself: bool = False, user: Identity | None = None) -> int:
    """With a user, only a path that they can reach."""
    source = open_as(user, path, link_itself=link_itself)
    try:
        flags = _OPEN_TREE_CLONE | os.O_CLOEXEC | _AT_EMPTY_PATH | (_AT_RECURSIVE if recursive else 0)
        return syscall("open_tree", source, "", flags, subject=path)
    finally:
        os.close(source)


def create(kind: str, attributes: int = 0, **options: str) -> int:
    context = syscall("fsopen", kind, _CLOEXEC, subject=kind)
    try:
        for key, value in {"source": kind, **options}.items():
            syscall("fsconfig", context, _FSCONFIG_SET_STRING, key, value, 0, subject=kind)
        syscall("fsconfig", context, _FSCONFIG_CREATE, None, None, 0, subject=kind)
        return syscall("fsmount", context, _CLOEXEC, attributes, subject=kind)
    finally:
        os.close(context)


def restrict(mount: int, attributes: int, *, id_map: int | None = None) -> None:
    """Adds attributes to a mount and to all beneath it."""
    request = struct.pack("QQQQ", attributes | (0 if id_map is None else _IDMAP), 0, 0, id_map or 0)
    syscall("mount_setattr", mount, "", _AT_EMPTY_PATH | _AT_RECURSIVE, request, len(request))


def attach(mount: int, path: str, *, link_itself: bool = False) -> None:
    """Takes over the descriptor."""
    try:
        target = libc.open_without_links(path, link_itself=link_itself)
        try:
            syscall("move_mount", mount, "", target, "", _MOVE_BY_DESCRIPTORS, subject=path)
        finally:
            os.close(target)
    finally:
        os.close(mount)


def detach(path: str) -> None:
    """Takes the topmost mount off a path. It changes the current folder, so call it in a fork."""
    above, name = os.path.split(path)
    folder = libc.open_without_links(above)
    try:
        os.fchdir(folder)
        syscall("umount2", name, _DETACH_NO_FOLLOW, subject=path)
    finally:
        os.close(folder)


def refresh_overlay(path: str, *, but_device: int) -> None:
    """Makes a read-only overlay forget the names that it has looked up, as any remount does.

    An overlay on that device is left alone. It changes the current folder, as `detach` does.
    """
    top = libc.open_without_links(path)
    try:
        os.fchdir(top)
        if libc.filesystem_magic(".") != _OVERLAY_MAGIC or os.fstat(top).st_dev == but_device:
            return
        context = syscall("fspick", top, "", _CLOEXEC | _FSPICK_EMPTY_PATH, subject=path)
        try:
            syscall("fsconfig", context, _FSCONFIG_RECONFIGURE, None, None, 0, subject=path)
        finally:
            os.close(context)
    finally:
        os.close(top)
