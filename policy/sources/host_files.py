"""Finds the files of the host's policy, and sees that only root can change them."""

import os
import stat

from fumehood.base.errors import FumehoodError

HOST_FOLDER = "/etc/fumehood"


def main_file() -> str:
    return f"{HOST_FOLDER}/policy.toml"


def is_host_file(path: str) -> bool:
    """By its name alone."""
    return path == main_file() or os.path.dirname(path) == f"{HOST_FOLDER}/policy.d"


def host_policy_files() -> list[str]:
    """Empty only if there is certainly none: a policy out of reach must not count as none."""
    more, paths = f"{HOST_FOLDER}/policy.d", []
    if not os.path.lexists(HOST_FOLDER):
        return []
    try:
        if _exists(main_file()) or not os.path.exists(HOST_FOLDER):
            paths.append(main_file())
        if _exists(more):
            # Whoever could write it could also take a file away.
            _require_roots_alone(more, HOST_FOLDER)
            names = (name for name in sorted(os.listdir(more)) if not name.startswith("."))
            paths += (f"{more}/{name}" for name in names if name.endswith(".toml"))
        for path in paths:
            _require_roots_alone(path, HOST_FOLDER, os.path.dirname(os.path.realpath(path)))
    except OSError as error:
        raise FumehoodError(
            f"cannot read the host's policy {error.filename}: {error.strerror}",
            "Ask this host's administrator to make it readable by all.",
        ) from None
    return paths


def host_policy_hash() -> str:
    """The SHA-256 of what `sha256sum` prints for the files, or else "none" or "unreadable"."""
    import hashlib

    from fumehood.base.documents import read_bytes

    try:
        digests = {path: hashlib.sha256(read_bytes(path, "host's policy")) for path in host_policy_files()}
    except FumehoodError:
        return "unreadable"
    listing = "".join(f"{digest.hexdigest()}  {path}\n" for path, digest in digests.items())
    return hashlib.sha256(os.fsencode(listing)).hexdigest() if listing else "none"


def _exists(path: str) -> bool:
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def _require_roots_alone(*paths: str) -> None:
    for path in paths:
        status = os.stat(path)
        if status.st_uid != 0 or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise FumehoodError(
                f"users other than root can change the host's policy, through {path}",
                f"As root, check it and run: chown root {path} && chmod go-w {path}",
            )
