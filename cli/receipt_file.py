"""Where --receipt goes. Its place is fixed before the command runs, since the agent may write there too."""

from __future__ import annotations

import errno
import os
import re
import select
import stat
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError
from fumehood.base.files import write_all
from fumehood.base.paths import lineage
from fumehood.base.text import json_text
from fumehood.linux.identity import file_rights_of
from fumehood.session.client.caller import Caller

if TYPE_CHECKING:
    from fumehood.observer.receipt.model import Receipt


_STREAMS = {"-": "/dev/fd/1", "/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}
_FOLDER_ITSELF = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW


class ReceiptFile:
    _WHAT = "receipt"

    def __init__(self, path: str, caller: Caller) -> None:
        self._path = path
        self._umask = caller.umask
        self._stream: int | None = None
        numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", _STREAMS.get(path, path))
        is_acting = os.geteuid() != caller.user.uid
        try:
            if numbered:
                # A copy, since the client lets go of its own once the command has started.
                self._stream = os.dup(caller.descriptors.get(int(numbered[1]), -1))
                return
            with file_rights_of(caller.user) if is_acting else nullcontext():
                self._locate(path, caller.user.uid)
        except OSError as error:
            raise self._failure(error) from None

    def _locate(self, path: str, uid: int) -> None:
        """A link in the last name is replaced, never followed: an earlier session may have left it."""
        spelling, self._name = os.path.split(path)
        self._spelling = os.path.join(os.getcwd(), spelling)
        for step in lineage(self._spelling.rstrip("/")):
            if os.path.islink(step) and os.lstat(step).st_uid not in (0, uid):
                raise OSError(0, f"{step} is another user's link")
        if os.path.lexists(path) and not (os.path.islink(path) or os.path.isfile(path)):
            self._open_stream(path)
            return
        self._folder = os.path.realpath(self._spelling, strict=True)
        self._folder_mode = stat.S_IMODE(os.stat(self._folder).st_mode)
        if not os.path.isdir(self._folder):
            raise OSError(0, os.strerror(errno.ENOTDIR))
        if not os.access(self._folder, os.W_OK | os.X_OK, effective_ids=True):
            raise OSError(0, "its folder is not writable")

    def _open_stream(self, path: str) -> None:
        if stat.S_ISBLK(os.lstat(path).st_mode):
            raise OSError(0, "it is a disk")
        try:
            self._stream = os.open(path, os.O_WRONLY | os.O_NOCTTY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError as error:
            raise OSError(0, "nothing reads from it") if error.errno == errno.ENXIO else error from None
        os.set_blocking(self._stream, True)

    def _failure(self, error: OSError) -> FumehoodError:
        place = "the standard output" if self._path == "-" else self._path
        return FumehoodError(
            f"the {self._WHAT} cannot be written to {place}: {error.strerror}",
            f"Give --{self._WHAT} a file in a folder that you can write.",
        )

    def write(self, receipt: Receipt) -> None:
        self._deliver(json_text(receipt).encode() + b"\n")

    def _deliver(self, data: bytes) -> None:
        try:
            if self._stream is not None:
                # The command's output may end within a line.
                _write_stream(self._stream, b"\n" + data if self._path == "-" else data)
                return
            os.umask(self._umask)
            folder = self._restore_folder()
            try:
                self._replace(folder, data)
            finally:
                os.close(folder)
            if os.path.realpath(self._spelling) != self._folder:
                raise OSError(0, f"a link on the way there no longer leads to {self._folder}")
        except OSError as error:
            raise self._failure(error) from None

    def _restore_folder(self) -> int:
        """The command may have removed a folder on the way, put a link in its place, or locked the last."""
        folder = os.open("/", _FOLDER_ITSELF)
        for name in filter(None, self._folder.split("/")):
            try:
                inner = os.open(name, _FOLDER_ITSELF, dir_fd=folder)
            except (FileNotFoundError, NotADirectoryError):
                with suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=folder)
                os.mkdir(name, dir_fd=folder)
                inner = os.open(name, _FOLDER_ITSELF, dir_fd=folder)
            os.close(folder)
            folder = inner
        if not os.access(itself := f"/proc/self/fd/{folder}", os.W_OK | os.X_OK):
            os.chmod(itself, self._folder_mode)
        return folder

    def _replace(self, folder: int, data: bytes) -> None:
        def rename(old: str, new: str) -> None:
            os.rename(old, new, src_dir_fd=folder, dst_dir_fd=folder)

        draft = f".receipt-{os.urandom(6).hex()}"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
        try:
            write_all(descriptor, data)
            try:
                rename(draft, self._name)
            except IsADirectoryError:
                rename(self._name, f"{draft}-displaced")
                rename(draft, self._name)
        except OSError:
            os.unlink(draft, dir_fd=folder)
            raise
        finally:
            os.close(descriptor)


def _write_stream(stream: int, data: bytes) -> None:
    """The command shared it, and may have left it non-blocking."""
    rest, room = memoryview(data), select.poll()
    room.register(stream, select.POLLOUT)
    while rest:
        try:
            rest = rest[os.write(stream, rest) :]
        except BlockingIOError:
            room.poll()
