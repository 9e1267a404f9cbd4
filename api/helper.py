"""Runs Fumehood's own commands in another process, for what would disturb the caller's."""

import os
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from fumehood.base.errors import FumehoodError

_PACKAGES = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_PROGRAM = "import sys; sys.path.append(sys.argv.pop(1)); from fumehood.cli.{} import main; sys.exit(main())"


def spawn(
    module: str, arguments: Sequence[str], cwd: str | None, **streams: Any
) -> "subprocess.Popen[bytes]":
    """Isolated, since the current folder and PYTHONPATH may be the agent's to write."""
    line = [sys.executable, "-I", "-c", _PROGRAM.format(module), _PACKAGES, *arguments]
    # In a session of its own, a Ctrl-C for the caller does not reach it.
    return subprocess.Popen(line, cwd=cwd, stdin=subprocess.DEVNULL, start_new_session=True, **streams)


def notes_in(stderr: bytes) -> list[str]:
    return [line.removeprefix("fumehood: ") for line in stderr.decode(errors="replace").splitlines()]


def command(arguments: Sequence[str], cwd: str) -> tuple[bytes, list[str]]:
    """Its output and its notes."""
    with spawn("main", arguments, cwd, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        output, errors = process.communicate()
    # An error is the only note that has a second line, its fix.
    notes, last = notes_in(errors), errors.splitlines()[-1:]
    if last and not last[0].startswith(b"fumehood: "):
        raise FumehoodError(notes[-2] if notes[1:] else "the command failed", notes[-1])
    if process.returncode < 0:
        raise FumehoodError(f"`fumehood {arguments[0]}` was killed", "Try again.")
    return output, notes
