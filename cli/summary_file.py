"""Where --summary goes. It is added to what the file holds, which may be other steps' summaries."""

from __future__ import annotations

import os
import stat
from typing import TYPE_CHECKING

from fumehood.base.files import write_all
from fumehood.cli.receipt_file import ReceiptFile
from fumehood.observer.receipt.markdown import markdown

if TYPE_CHECKING:
    from fumehood.observer.receipt.model import Receipt


class SummaryFile(ReceiptFile):
    _WHAT = "summary"

    def _locate(self, path: str, uid: int) -> None:
        super()._locate(path, uid)
        if os.path.isfile(path) and not os.access(path, os.W_OK, effective_ids=True):
            raise OSError(0, "it is not writable")

    def append(self, receipt: Receipt, status: int, why: str | None) -> None:
        self._deliver(markdown(receipt, status, why).encode())

    def _replace(self, folder: int, data: bytes) -> None:
        """Only a plain file with one name is added to. The command may have left a link in its place."""
        flags = os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        try:
            descriptor = os.open(self._name, flags, dir_fd=folder)
        except OSError:
            super()._replace(folder, data)
            return
        try:
            status = os.fstat(descriptor)
            if stat.S_ISREG(status.st_mode) and status.st_nlink == 1:
                write_all(descriptor, b"\n\n" * bool(status.st_size) + data)
            else:
                super()._replace(folder, data)
        finally:
            os.close(descriptor)
