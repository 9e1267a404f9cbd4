"""Landlock: rules that a process puts on itself and its descendants."""

import os
import stat
import struct
from collections.abc import Iterable

from fumehood.linux.libc import syscall

EXECUTE = 1 << 0
WRITE_FILE = 1 << 1
CHANGE_FOLDER = 0x1FF0  # remove and make each kind of entry
REFER = 1 << 13
TRUNCATE = 1 << 14
_FILE_RIGHTS = EXECUTE | WRITE_FILE | TRUNCATE

SCOPE_ABSTRACT_SOCKETS = 1
SCOPE_SIGNALS = 2

ABI_REFER = 2
ABI_TRUNCATE = 3
ABI_SCOPES = 6

_ASK_VERSION = 1
_PATH_BENEATH = 1


def abi() -> int:
    """Zero where Landlock is off."""
    try:
        return syscall("landlock_create_ruleset", None, 0, _ASK_VERSION)
    except OSError:
        return 0


def restrict(*, handled: int = 0, grants: Iterable[tuple[int, int]] = (), scopes: int = 0) -> None:
    """Withdraws the handled rights, save beneath each (descriptor, rights) of the grants."""
    request = struct.pack("QQQ", handled, 0, scopes)
    ruleset = syscall("landlock_create_ruleset", request, len(request), 0)
    try:
        for descriptor, rights in grants:
            if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
                rights &= _FILE_RIGHTS
            if rights & handled:
                rule = struct.pack("=Qi", rights & handled, descriptor)
                syscall("landlock_add_rule", ruleset, _PATH_BENEATH, rule, 0)
        syscall("landlock_restrict_self", ruleset, 0)
    finally:
        os.close(ruleset)
