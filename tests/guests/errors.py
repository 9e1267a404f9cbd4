"""The harness's one error, and host commands that fail with it."""

import os
import shutil
import subprocess


class GuestError(Exception):
    """The guest gave no exit status. The message says why, and how to fix it where that is known."""


def require(program: str, package: str) -> str:
    # An ordinary user's PATH lacks the sbin folders, where kmod's tools are.
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin:/sbin")
    if path is None:
        raise GuestError(f"{program} is missing. Install it: sudo apt-get install {package}")
    return path


def output_of(*command: str | os.PathLike, **options) -> bytes:
    result = subprocess.run(command, capture_output=True, check=False, **options)
    if result.returncode != 0:
        reason = result.stderr.decode(errors="replace").strip()
        raise GuestError(f"`{' '.join(map(str, command))}` failed:\n{reason}")
    return result.stdout
