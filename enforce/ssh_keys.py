"""Finds a user's private SSH keys, whatever their names. Call it with the file rights of the owner."""

import os
from itertools import islice

_MAX_FOLDERS = 200
_HEADERS = (b"PRIVATE KEY", b"PuTTY-User-Key-File")


def private_keys(home: str) -> list[str]:
    folders = islice(os.walk(os.path.join(home, ".ssh"), followlinks=True), _MAX_FOLDERS)
    return sorted(
        filter(_is_key, (os.path.join(folder, name) for folder, _, names in folders for name in names))
    )


def _is_key(path: str) -> bool:
    if path.endswith(".pub") or not os.path.isfile(path):
        return False
    if os.path.basename(path).startswith("id_") or os.path.exists(f"{path}.pub"):
        return True
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            lines = file.read(4096).splitlines()
    except OSError:
        return False
    return any(header in line for line in lines if not line.lstrip().startswith(b"#") for header in _HEADERS)
