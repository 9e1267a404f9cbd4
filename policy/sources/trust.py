"""Keeps a copy of each project file that the user trusts, in a folder that no session may write."""

import hashlib
import os

from fumehood.base.documents import read_bytes
from fumehood.base.files import remove_file, replace_file
from fumehood.policy.sources import TRUSTED


def short_name(path: str) -> str:
    """One file name that stands for a whole path."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()


class TrustStore:
    """A project's file is known by its path, since the same rules mean other things in another folder."""

    def __init__(self, settings_folder: str) -> None:
        self._settings_folder, self.folder = settings_folder, f"{settings_folder}/{TRUSTED}"

    def copy_of(self, file: str) -> str:
        return f"{self.folder}/{short_name(file)}"

    def content_of(self, file: str) -> bytes | None:
        """As it was when it was trusted. None if it is not."""
        try:
            os.lstat(copy := self.copy_of(file))
        except (FileNotFoundError, NotADirectoryError):
            return None
        return read_bytes(copy, "trusted copy")

    def trust(self, file: str, content: bytes) -> None:
        for folder in (os.path.dirname(self._settings_folder), self._settings_folder, self.folder):
            os.makedirs(folder, 0o700, exist_ok=True)
        replace_file(copy := self.copy_of(file), content, f"{copy}.{os.getpid()}")

    def revoke(self, file: str) -> None:
        remove_file(self.copy_of(file))
