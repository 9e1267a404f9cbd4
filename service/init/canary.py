"""Before each command, the init tries a write, a connect and an exec on decoys. All three must be refused."""

import errno
import os
import socket
from collections.abc import Callable, Collection

from fumehood.base.errors import FumehoodError
from fumehood.policy.model import Scratch

_REFUSALS = (errno.EACCES, errno.EROFS, errno.ECONNREFUSED)


def _is_refused(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except OSError as error:
        return error.errno in _REFUSALS
    return False


def try_decoys(scratch: Scratch) -> list[str]:
    """Returns what was not refused. The program is an empty file: let through, it gives ENOEXEC."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as client:
        attempts: dict[str, Callable[[], object]] = {
            "write": lambda: os.close(os.open(scratch.decoy_file, os.O_WRONLY)),
            "connect": lambda: client.connect(scratch.decoy_socket),
            "exec": lambda: os.execve(scratch.decoy_program, ["decoy"], {}),
        }
        return [action for action, attempt in attempts.items() if not _is_refused(attempt)]


def is_recorded(scratch: Scratch, denied: Collection[str]) -> bool:
    return {scratch.decoy_file, scratch.decoy_socket, scratch.decoy_program}.issubset(denied)


def judge_canary(backend: str, let_through: list[str], was_recorded: bool) -> None:
    fix = "Run `fumehood doctor` to see what this host can enforce."
    if let_through:
        raise FumehoodError(
            f"the canary failed: {backend} let through a forbidden {', '.join(let_through)}", fix
        )
    if not was_recorded:
        raise FumehoodError(f"the canary failed: {backend} did not record the canary's denials", fix)
