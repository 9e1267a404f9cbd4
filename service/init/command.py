"""What a fork of the init does to become the caller's command."""

from __future__ import annotations

import errno
import fcntl
import os
import resource
import signal
import stat
from contextlib import suppress
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError, explain
from fumehood.base.status import EXIT_CANNOT_RUN, EXIT_FAILED, EXIT_NOT_FOUND
from fumehood.enforce.backend import Backend
from fumehood.linux.signals import CATCHABLE

if TYPE_CHECKING:
    from fumehood.protocol.messages import Launch

_DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"


def _place_descriptors(wanted: dict[int, int]) -> None:
    floor = max([2, *wanted]) + 1
    moved = {number: fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, floor) for number, each in wanted.items()}
    for stream in {0, 1, 2} - wanted.keys():
        os.close(stream)
    for number, descriptor in moved.items():
        os.dup2(descriptor, number)


def _reopen_folders(numbers: list[int]) -> None:
    """An open folder belongs to the host's mounts, and ".." leads from it to all of them."""
    for number in numbers:
        if stat.S_ISDIR(os.fstat(number).st_mode):
            try:
                os.dup2(os.open(os.readlink(f"/proc/self/fd/{number}"), os.O_RDONLY | os.O_DIRECTORY), number)
            except OSError:
                os.close(number)


def set_limits(limits: list[tuple[int, int]]) -> None:
    """A command that joins later cannot have more than the session has."""
    for number, wanted in enumerate(limits):
        ceiling = resource.getrlimit(number)[1]
        soft, hard = (min(each, ceiling, key=limit_size) for each in wanted)
        resource.setrlimit(number, (soft, hard))


def limit_size(limit: int) -> int:
    """Python shows "unlimited" as -1."""
    return limit % 2**64


def _exec(argv: list[str], environment: dict[str, str]) -> tuple[int, FumehoodError]:
    """As a shell does it. Returns only on failure."""
    name, session = argv[0], environment.get("FUMEHOOD_SESSION")
    folders = environment.get("PATH", _DEFAULT_PATH).split(":")
    failure = None
    for path in [name] if "/" in name else [os.path.join(folder or ".", name) for folder in folders if name]:
        try:
            try:
                os.execve(path, argv, environment)
            except OSError as error:
                if error.errno != errno.ENOEXEC:
                    raise
                os.execve("/bin/sh", ["sh", path, *argv[1:]], environment)
        except OSError as error:
            is_out_of_reach = "/" in name and error.errno == errno.EACCES
            is_there = os.path.exists(path) and ("/" in name or not os.path.isdir(path))
            if not failure and (is_there or is_out_of_reach):
                failure = FumehoodError(
                    f"{path} cannot run: {error.strerror}",
                    f"If a rule or a person refused it, `fumehood show {session}` says which. "
                    "Otherwise check its mode and its #! line.",
                )
    if failure:
        return EXIT_CANNOT_RUN, failure
    return EXIT_NOT_FOUND, FumehoodError(f"{name}: command not found", "Check its spelling, and PATH.")


def become_command(launch: Launch, descriptors: dict[int, int], backend: Backend) -> int:
    """Returns only on failure, with the status to exit with.

    Call it with all signals blocked, so that one which comes before the exec is not lost.
    """
    status = EXIT_FAILED
    # With no stderr to complain on, the status must still be right.
    with suppress(Exception):
        signal.set_wakeup_fd(-1)
        _place_descriptors(descriptors)
        try:
            _take_on_callers_state(launch, list(descriptors), backend)
            status, error = _exec(launch["argv"], launch["environment"])
        except Exception as failure:
            error = explain(failure)
        os.write(2, error.lines().encode())
    return status


def _take_on_callers_state(launch: Launch, descriptors: list[int], backend: Backend) -> None:
    if backend.has_pid_namespace:
        _reopen_folders(descriptors)
    os.umask(launch["umask"])
    # The init's folder is the first caller's, entered as root, or else a root.
    if os.path.isdir(launch["folder"]) and os.access(launch["folder"], os.X_OK):
        os.chdir(launch["folder"])
    backend.confine_command(list(filter(_is_open, descriptors)))
    for number in CATCHABLE:
        signal.signal(number, signal.SIG_IGN if number in launch["ignored_signals"] else signal.SIG_DFL)
    set_limits(launch["limits"])
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _is_open(number: int) -> bool:
    return os.path.lexists(f"/proc/self/fd/{number}")
