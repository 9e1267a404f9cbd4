"""Looks for the other names of a program's file. Call it with the file rights of the session's owner."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from fumehood.base.paths import parent
from fumehood.policy.shared_files import Sharing

_MOST_NAMES = 20_000
_MOST_BYTES = 32 << 20
# What busybox, toybox, uutils and GNU's single binary say of themselves.
_BANNERS = (
    (b"BusyBox v", b"multi-call binary"),
    (b"Toybox", b"multicall binary"),
    (b"(multi-call binary)",),
    (b"--coreutils-prog=",),
)

_Names = dict[tuple[int, int], list[tuple[str, bool]]]  # by device and inode: each, and if it is a symlink


def _names_in(folder: str) -> _Names:
    found: _Names = {}
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in islice(entries, _MOST_NAMES):
            with suppress(OSError):
                # An alternative, such as `pager`, is a second name for one program.
                if entry.is_symlink() and os.readlink(entry).startswith("/etc/alternatives/"):
                    continue
                status = entry.stat()
                found.setdefault((status.st_dev, status.st_ino), []).append((entry.name, entry.is_symlink()))
    return found


def _has_banner(path: str) -> bool:
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        if file.read(4) == b"\x7fELF":
            content = file.read(_MOST_BYTES)
            return any(all(words in content for words in banner) for banner in _BANNERS)
    return False


class ProgramFiles:
    def __init__(self) -> None:
        self._folders: dict[str, _Names] = {}

    def sharing(self, file: str, spelt: Sequence[str]) -> Sharing:
        """It looks beside the file, and beside the paths that led to it."""
        try:
            status = os.stat(file)
        except OSError:
            return Sharing()
        if not stat.S_ISREG(status.st_mode):
            return Sharing()
        names: set[tuple[str, bool]] = set()
        # A file that goes by its only name needs no search.
        if status.st_nlink > 1 or {os.path.basename(each) for each in spelt} != {os.path.basename(file)}:
            for folder in set(map(parent, (file, *spelt))):
                if folder not in self._folders:
                    self._folders[folder] = _names_in(folder)
                names.update(self._folders[folder].get((status.st_dev, status.st_ino), ()))
        names.discard((os.path.basename(file), False))
        return Sharing(
            links=tuple(sorted(name for name, is_link in names if is_link)),
            hard_links=tuple(sorted(name for name, is_link in names if not is_link)),
            has_hard_links=status.st_nlink > 1,
            is_multi_call=status.st_size <= _MOST_BYTES and _has_banner(file),
        )
