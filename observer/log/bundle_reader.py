"""Opens a bundle, which may come from anyone. Members are read in place; none is ever extracted."""

import io
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO, cast

from fumehood.base.errors import FumehoodError
from fumehood.observer.log.bundle_members import (
    FRESH_COPY,
    BundleMembers,
    Manifest,
    is_litter,
    parse_manifest,
)
from fumehood.observer.log.bundle_writer import LOG, MANIFEST
from fumehood.observer.log.packing import check_growth, is_gzip
from fumehood.observer.log.reader import first_bytes

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAX_INDEX = 32 << 20  # for the archive's list of members, and for the manifest
_CHUNK = 1 << 20
_ENCRYPTED = 1
_ESCAPING = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)")
_REPACK = "Unpack it with the tool that packed it, and give the path of its effects.jsonl."
# What zipfile lets out when an archive's numbers make no sense.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, OverflowError, RuntimeError)


class DamagedMemberError(FumehoodError):
    """The archive's own checks fail for one member."""


class _Archive:
    """zipfile reads the list of members in one call, and builds it whole in memory."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name = file, name
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable

    def read(self, size: int = -1) -> bytes:
        if size > MAX_INDEX:
            raise FumehoodError(f"{self._name} has a list of members of over {MAX_INDEX >> 20} MiB", _REPACK)
        return self._file.read(size)


class _Member(io.RawIOBase):
    def __init__(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo, name: str) -> None:
        self._name = name
        with self._explained():
            self._file = archive.open(entry)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except _ZIP_ERRORS as error:
            raise DamagedMemberError(f"{self._name} is damaged: {error or 'cut short'}", FRESH_COPY) from None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with self._explained():
            return self._file.seek(offset, whence)

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        with self._explained():
            data = self._file.read(min(len(view), _CHUNK))
        view[: len(data)] = data
        return len(data)


class Bundle(BundleMembers):
    """`file` must be seekable, and stay open. A log that was zipped by hand has no `manifest`."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self.name = name
        try:
            self._archive = zipfile.ZipFile(cast(BinaryIO, _Archive(file, name)))
        except _ZIP_ERRORS:
            raise FumehoodError(f"{name} is a ZIP archive that is cut short or damaged", FRESH_COPY) from None
        entries = self._archive.infolist()
        check_growth(name, file.seek(0, os.SEEK_END), sum(entry.file_size for entry in entries))
        self.members = self._entries = self._inside_folder(self._by_path(entries))
        inside = set(self._entries.values())
        outside = (each.filename.replace("\\", "/") for each in entries if each not in inside)
        # With a slash in front, none can pass for the member of the same name.
        self.strays = [f"/{name}" for name in outside if not (name.endswith("/") or is_litter(name))]
        self.manifest = self._read_manifest() if MANIFEST in self._entries else None

    def _by_path(self, entries: list[zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
        """Refuses what would unpack to something else than is read here."""
        found, seen = {}, set()
        for entry in entries:
            spelling = entry.filename.replace("\\", "/")
            if _ESCAPING.search(spelling) or stat.S_ISLNK(entry.external_attr >> 16):
                raise FumehoodError(
                    f"{self.name} has a member that is a link or leads out of its folder: {spelling[:200]}",
                    f"Do not unpack it. {FRESH_COPY}",
                )
            steps = [step for step in spelling.split("/") if step not in ("", ".")]
            if not steps or spelling.endswith("/") or "__MACOSX" in steps or is_litter(steps[-1]):
                continue
            path = "/".join(steps)
            if path.casefold() in seen:
                raise FumehoodError(f"{self.name} has two members named {path[:200]}", FRESH_COPY)
            seen.add(path.casefold())
            found[path] = entry
        return found

    def _inside_folder(self, entries: dict[str, zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
        """One that was unpacked and zipped again lies in a folder."""
        for wanted in (MANIFEST, LOG):
            paths = [path for path in entries if path.rpartition("/")[2] == wanted]
            if not paths:
                continue
            depth = min(path.count("/") for path in paths)
            if len(paths := [path for path in paths if path.count("/") == depth]) > 1:
                raise FumehoodError(
                    f"{self.name} holds {len(paths)} records", "Unpack it, and give the path of one log."
                )
            folder = paths[0].removesuffix(wanted)
            return {path[len(folder) :]: each for path, each in entries.items() if path.startswith(folder)}
        raise FumehoodError(
            f"{self.name} is a ZIP archive but no bundle: it has neither {MANIFEST} nor {LOG}",
            "Give a file that `fumehood export` wrote. If this one holds such a file, unpack it first.",
        )

    def _read_manifest(self) -> Manifest:
        if self._entries[MANIFEST].file_size > MAX_INDEX:
            raise FumehoodError(f"{self.name} has a manifest of over {MAX_INDEX >> 20} MiB", _REPACK)
        with self.open(MANIFEST) as file:
            return parse_manifest(file.read(), self.name)

    def open(self, member: str) -> BinaryIO:
        """It gives no more bytes than the archive stated."""
        if (entry := self._entries.get(member)) is None:
            raise FumehoodError(f"{self.name} has no member {member}", FRESH_COPY)
        if entry.flag_bits & _ENCRYPTED:
            raise FumehoodError(f"{self.name} is encrypted", _REPACK)
        # zipfile puts no bound on what one read of the other methods unpacks.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise FumehoodError(f"{self.name} is packed with a method other than deflate", _REPACK)
        return cast(BinaryIO, io.BufferedReader(_Member(self._archive, entry, f"{member} in {self.name}")))

    def open_log(self) -> BinaryIO:
        file = self.open(LOG)
        # Two layers would multiply the limit on growth.
        if is_gzip(first_bytes(file)):
            raise FumehoodError(f"{self.name} holds a log that is packed a second time", _REPACK)
        return file
