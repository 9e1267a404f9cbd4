"""Disk space that a session holds back, so that its record can be closed on a full disk."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fumehood.base.errors import FumehoodError, explain

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
RESERVE_BYTES = 256 << 10
_LOAN_BYTES = 128 << 10


class Reserve:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def fill(self) -> None:
        try:
            os.posix_fallocate(self.descriptor, 0, RESERVE_BYTES)
        except OSError as error:
            if error.errno in DISK_FULL:
                raise

    def lend(self) -> None:
        """Frees a part. Whatever takes that for good, the rest is still there at the end."""
        with suppress(OSError):
            os.ftruncate(self.descriptor, RESERVE_BYTES - _LOAN_BYTES)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        self.lend()
        try:
            yield
        finally:
            with suppress(OSError):
                self.fill()

    def release(self) -> None:
        with suppress(OSError):
            os.ftruncate(self.descriptor, 0)


def explain_full_disk(error: Exception, state_folder: str) -> FumehoodError:
    """For whatever kept a session from starting."""
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return FumehoodError(
            f"the session cannot start: {error.filename or state_folder}: {error.strerror}",
            "Make room there (`fumehood rm SESSION` deletes a record), or choose another --state-dir.",
        )
    return explain(error)
