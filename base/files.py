"""Small files that other processes read while they change."""

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from fumehood.base.paths import lineage


def read_text(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return os.fsdecode(file.read())


def real_path(path: str) -> str | None:
    """For paths that a session controls. None if a link is unreadable or just gone, or the chain too long."""
    try:
        resolved = os.path.realpath(path)
        # From 3.13 on, it leaves an unreadable link in place and raises nothing.
        for link in filter(os.path.islink, lineage(resolved)) if sys.version_info >= (3, 13) else ():
            os.readlink(link)
    except (OSError, RecursionError):
        return None
    return resolved


def is_same_file(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False


def write_text(path: str, text: str) -> None:
    """For the kernel's control files, which exist already and take one write."""
    descriptor = os.open(path, os.O_WRONLY)
    try:
        os.write(descriptor, os.fsencode(text))
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        os.close(descriptor)


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def say(text: str) -> None:
    """On stderr. The terminal or the pipe may have gone, and the exit status still has to be right."""
    with contextlib.suppress(OSError):
        write_all(2, text.encode(sys.stderr.encoding, "backslashreplace"))


def read_json(path: str) -> Any:
    with open(path, "rb", buffering=0) as file:
        return json.loads(file.read())


def replace_file(
    path: str, data: bytes | Iterable[bytes], draft: str, share: Callable[[int], None] | None = None
) -> None:
    """Readers see the old content or the new. It is the writer's alone, unless `share` says otherwise."""
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600)
    try:
        for part in [data] if isinstance(data, bytes) else data:
            write_all(descriptor, part)
        if share:
            share(descriptor)
        os.rename(draft, path)
    except BaseException:
        remove_file(draft)
        raise
    finally:
        os.close(descriptor)


def replace_json(path: str, value: object, share: Callable[[int], None] | None = None) -> None:
    """By default, everyone may read it."""
    data = json.dumps(value).encode()
    replace_file(path, data, f"{path}.new", share or (lambda descriptor: os.fchmod(descriptor, 0o644)))


def remove_file(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
