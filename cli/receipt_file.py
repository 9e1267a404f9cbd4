"""Where --receipt goes. Its place is fixed before the command runs, since the agent may write there too."""

import json
import os
import re
import stat
from contextlib import nullcontext

from fumehood.base.errors import FumehoodError
from fumehood.base.files import write_all
from fumehood.base.text import Json, portable
from fumehood.linux.identity import file_rights_of
from fumehood.session.caller import Caller

_STREAMS = {"/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}


class ReceiptFile:
    def __init__(self, path: str, caller: Caller) -> None:
        self._path = path
        self._mode = 0o666 & ~caller.umask
        self._stream: int | None = None
        numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", _STREAMS.get(path, path))
        try:
            if numbered:
                self._stream = os.dup(caller.descriptors.get(int(numbered[1]), -1))
                return
            with file_rights_of(caller.user) if caller.user.uid else nullcontext():
                self._locate(path)
        except OSError as error:
            raise self._failure(error) from None

    def _locate(self, path: str) -> None:
        """A link in the last name is replaced, never followed: an earlier session may have left it."""
        if os.path.exists(path) and not os.path.isfile(path):
            self._stream = os.open(path, os.O_WRONLY | os.O_NOCTTY)
            if stat.S_ISBLK(os.fstat(self._stream).st_mode):
                raise OSError(0, "it is a disk")
            return
        folder, self._name = os.path.split(path)
        self._folder = os.open(folder or ".", os.O_PATH | os.O_DIRECTORY)
        if not os.access(".", os.W_OK, dir_fd=self._folder, effective_ids=True):
            raise PermissionError(0, "its folder is not writable")

    def _failure(self, error: OSError) -> FumehoodError:
        return FumehoodError(
            f"the receipt cannot be written to {self._path}: {error.strerror}",
            "Give --receipt a file in a folder that you can write, or use `fumehood show last --json`.",
        )

    def write(self, receipt: Json) -> None:
        data = json.dumps(portable(receipt)).encode() + b"\n"
        try:
            if self._stream is not None:
                write_all(self._stream, data)
                return
            draft = f".receipt-{os.urandom(6).hex()}"
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=self._folder)
            try:
                os.fchmod(descriptor, self._mode)
                write_all(descriptor, data)
                os.rename(draft, self._name, src_dir_fd=self._folder, dst_dir_fd=self._folder)
            except OSError:
                os.unlink(draft, dir_fd=self._folder)
                raise
            finally:
                os.close(descriptor)
        except OSError as error:
            raise self._failure(error) from None
