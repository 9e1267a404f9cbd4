"""Who may read a record: its owner, and the responders if there are any. Its files stay root's."""

import errno
import os
import stat
import struct
from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_json, remove_file, replace_json
from fumehood.state.folder import StateFolder

_USER_OBJECT, _USER, _GROUP_OBJECT, _GROUP, _MASK, _OTHER = 0x1, 0x2, 0x4, 0x8, 0x10, 0x20
_NO_ID = 0xFFFFFFFF


def _responders_file(state: StateFolder) -> str:
    return f"{state.path}/responders"


def responders_of(state: StateFolder) -> int | None:
    """Their group's id."""
    with suppress(OSError, ValueError, TypeError):
        return int(read_json(_responders_file(state)))
    return None


def _set_acl(descriptor: int, uid: int, responders: int | None) -> None:
    rights = 0o5 if stat.S_ISDIR(os.fstat(descriptor).st_mode) else 0o4
    entries = (
        (_USER_OBJECT, rights | 0o2, _NO_ID),
        *[(_USER, rights, uid)] * (uid != 0),
        (_GROUP_OBJECT, 0, _NO_ID),
        *([] if responders is None else [(_GROUP, rights, responders)]),
        (_MASK, rights * (uid != 0 or responders is not None), _NO_ID),
        (_OTHER, 0, _NO_ID),
    )
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    os.setxattr(descriptor, "system.posix_acl_access", acl)


def let_read(descriptor: int, uid: int, responders: int | None) -> None:
    """Where there are no ACLs, the owner gets the file, read-only."""
    if uid == 0 and responders is None:
        return
    try:
        _set_acl(descriptor, uid, responders)
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            os.fchmod(descriptor, 0o711)
        else:
            os.fchown(descriptor, uid, -1)
            os.fchmod(descriptor, 0o400)


def require_acls(state: StateFolder) -> None:
    try:
        os.getxattr(state.sessions, "system.posix_acl_access")
    except OSError as error:
        if error.errno == errno.EOPNOTSUPP:
            raise FumehoodError(
                f"the filesystem of {state.path} has no ACLs, so users could rewrite their own records",
                "Give --state-dir a folder on ext4, XFS, btrfs or tmpfs.",
            ) from None


def set_responders(state: StateFolder, group: int | None) -> None:
    """For the records that are there, too. The choice is stored last, so that a cut run is repeated."""
    if group == responders_of(state):
        return
    for summary in filter(None, map(state.stored_summary, state.recorded())):
        for path in (
            state.record(summary.session),
            state.log(summary.session),
            state.summary_path(summary.session),
        ):
            with suppress(FileNotFoundError):
                descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
                try:
                    _set_acl(descriptor, summary.uid, group)
                finally:
                    os.close(descriptor)
    if group is None:
        remove_file(_responders_file(state))
    else:
        replace_json(_responders_file(state), group)
