"""Opens a bundle, which may come from anyone. Members are read in place; none is ever extracted."""

import hashlib
import io
import json
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, cast

from fumehood.base.errors import FumehoodError
from fumehood.observer.log.bundle_writer import FORMAT, LOG, MANIFEST
from fumehood.observer.log.packing import check_growth, is_gzip
from fumehood.observer.log.reader import check_format, first_bytes

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAX_INDEX = 32 << 20  # for the archive's list of members, and for the manifest
_CHUNK = 1 << 20
_ENCRYPTED = 1
_ESCAPING = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)")
_FRESH_COPY = "Get a fresh copy, or run `fumehood export` again on the host that recorded it."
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
            raise DamagedMemberError(
                f"{self._name} is damaged: {error or 'cut short'}", _FRESH_COPY
            ) from None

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


class Manifest(NamedTuple):
    """As much of it as a reader uses."""

    state: str | None
    seal: str | None
    members: dict[str, tuple[int, str]]  # each one's size and digest


def _text_or_none(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _is_listing(members: object) -> bool:
    return isinstance(members, dict) and all(
        isinstance(each, dict) and isinstance(each.get("size"), int) and isinstance(each.get("sha256"), str)
        for each in members.values()
    )


class Bundle:
    """`file` must be seekable, and stay open. A log that was zipped by hand has no `manifest`."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self.name = name
        try:
            self._archive = zipfile.ZipFile(cast(BinaryIO, _Archive(file, name)))
        except _ZIP_ERRORS:
            raise FumehoodError(
                f"{name} is a ZIP archive that is cut short or damaged", _FRESH_COPY
            ) from None
        entries = self._archive.infolist()
        check_growth(name, file.seek(0, os.SEEK_END), sum(entry.file_size for entry in entries))
        self._entries = self._inside_folder(self._by_path(entries))
        self.manifest = self._read_manifest() if MANIFEST in self._entries else None

    def _by_path(self, entries: list[zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
        """Refuses what would unpack to something else than is read here."""
        found, seen = {}, set()
        for entry in entries:
            spelling = entry.filename.replace("\\", "/")
            if _ESCAPING.search(spelling) or stat.S_ISLNK(entry.external_attr >> 16):
                raise FumehoodError(
                    f"{self.name} has a member that is a link or leads out of its folder: {spelling[:200]}",
                    f"Do not unpack it. {_FRESH_COPY}",
                )
            steps = [step for step in spelling.split("/") if step not in ("", ".")]
            if not steps or spelling.endswith("/") or "__MACOSX" in steps or steps[-1].startswith("._"):
                continue
            path = "/".join(steps)
            if path.casefold() in seen:
                raise FumehoodError(f"{self.name} has two members named {path[:200]}", _FRESH_COPY)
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
        try:
            with self.open(MANIFEST) as file:
                manifest = json.loads(file.read())
        except (ValueError, RecursionError):
            manifest = None
        if isinstance(manifest, dict) and isinstance(manifest.get("format"), int):
            check_format(self.name, manifest["format"], FORMAT)
            if _is_listing(manifest.get("members")):
                members = {name: (each["size"], each["sha256"]) for name, each in manifest["members"].items()}
                return Manifest(
                    _text_or_none(manifest.get("state")), _text_or_none(manifest.get("seal")), members
                )
        raise FumehoodError(f"{self.name} has a {MANIFEST} that is damaged, or not a bundle's", _FRESH_COPY)

    def __contains__(self, member: str) -> bool:
        return member in self._entries

    def open(self, member: str) -> BinaryIO:
        """By its name in the manifest. It gives no more bytes than the archive stated."""
        if (entry := self._entries.get(member)) is None:
            raise FumehoodError(f"{self.name} has no member {member}", _FRESH_COPY)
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

    def differences(self) -> Iterator[str]:
        """From the manifest. The log is left to its chain, which a change of line ends does not break."""
        for member, listed in self.manifest.members.items() if self.manifest else ():
            if member not in self:
                yield f"{member[:200]} is in the manifest but not in the bundle"
            elif member != LOG:
                with self.open(member) as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
                if (self._entries[member].file_size, digest) != listed:
                    yield f"{member[:200]} differs from its entry in the manifest"
