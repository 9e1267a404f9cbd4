"""Where `export -o` goes: a file that appears whole or not at all, or a stream."""

import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import BinaryIO

from fumehood.base.errors import FumehoodError
from fumehood.base.files import remove_file
from fumehood.cli.invocation import Invocation

_STREAMS = {"-": "/dev/fd/1", "/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}


@contextmanager
def bundle_file(path: str, invocation: Invocation) -> Iterator[BinaryIO]:
    try:
        with _callers_rights(invocation), _opened(path, invocation) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FumehoodError(
            f"the bundle cannot be written to {'stdout' if path == '-' else path}: {error.strerror or error}",
            "Give -o a file in a folder that you can write, or `-` and a pipe.",
        ) from None


def _is_under_sudo() -> bool:
    return sys.platform == "linux" and os.geteuid() == 0 and "SUDO_UID" in os.environ


def _callers_rights(invocation: Invocation) -> AbstractContextManager[None]:
    if not _is_under_sudo() or invocation.caller.user.uid == 0:
        return nullcontext()
    from fumehood.linux.identity import file_rights_of

    return file_rights_of(invocation.caller.user)


def _opened(path: str, invocation: Invocation) -> AbstractContextManager[BinaryIO]:
    if numbered := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d{1,9})", _STREAMS.get(path, path)):
        number = int(numbered[1])
        # Only one that the caller handed in: the others are Fumehood's own.
        if number > 2:
            number = invocation.caller.descriptors.get(number, -1) if sys.platform == "linux" else number
        return _streaming(os.dup(number))
    mode = os.lstat(path).st_mode if os.path.lexists(path) else stat.S_IFREG
    if os.path.isdir(path):
        raise OSError(0, "it is a folder")
    if stat.S_ISFIFO(mode) or stat.S_ISCHR(mode):
        return _streaming(os.open(path, os.O_WRONLY | os.O_NOFOLLOW | os.O_NOCTTY))
    if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
        raise OSError(0, "it is a disk or a socket")
    return _replacing(path)


@contextmanager
def _streaming(descriptor: int) -> Iterator[BinaryIO]:
    """Through a copy: zipfile goes back to fill in sizes, which a pipe or `>>` does not allow."""
    with open(descriptor, "wb") as stream, tempfile.TemporaryFile() as copy:
        if stream.isatty():
            raise OSError(0, "it is a terminal")
        yield copy
        copy.seek(0)
        while chunk := copy.read(1 << 20):
            stream.write(chunk)


@contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    """A link in the last name is replaced, never followed: a session may have left it."""
    descriptor, draft = tempfile.mkstemp(prefix=".bundle-", dir=os.path.realpath(os.path.dirname(path)))
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    except BaseException:
        remove_file(draft)
        raise
