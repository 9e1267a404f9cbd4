"""A bundle that was unpacked, as some browsers do while they download it."""

import os
from contextlib import suppress
from typing import BinaryIO

from fumehood.base.errors import FumehoodError
from fumehood.observer.log.bundle_members import BundleMembers, is_litter, parse_manifest
from fumehood.observer.log.bundle_reader import MAX_INDEX
from fumehood.observer.log.bundle_writer import CONTENT_FOLDER, LOG, MANIFEST
from fumehood.observer.log.reader import unreadable


class UnpackedBundle(BundleMembers):
    """Only plain files are members. A manifest that cannot be read counts as none."""

    def __init__(self, folder: str) -> None:
        self.name, self.manifest = folder, None
        self.members: set[str] = {LOG}
        self.strays: list[str] = []
        try:
            self._list("")
        except OSError as error:
            raise unreadable(folder, error) from None
        if MANIFEST in self:
            with suppress(FumehoodError), self.open(MANIFEST) as file:
                self.manifest = parse_manifest(file.read(MAX_INDEX), folder)

    def _list(self, prefix: str) -> None:
        with os.scandir(os.path.join(self.name, prefix)) as entries:
            for entry in entries:
                member = prefix + entry.name
                if member == LOG or is_litter(member):
                    continue
                if entry.is_file(follow_symlinks=False):
                    self.members.add(member)
                elif member == CONTENT_FOLDER and entry.is_dir(follow_symlinks=False):
                    self._list(f"{member}/")
                else:
                    self.strays.append(member)

    def open(self, member: str) -> BinaryIO:
        path = os.path.join(self.name, member)
        try:
            return open(path, "rb")
        except OSError as error:
            raise unreadable(path, error) from None
