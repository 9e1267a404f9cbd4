"""Writes a bundle: a ZIP archive that begins with its manifest. docs/reference/bundles.md has the format."""

import hashlib
import io
import json
import shutil
import zipfile
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import BinaryIO, TypedDict, cast

from fumehood.base.errors import FumehoodError
from fumehood.base.text import portable
from fumehood.observer.events import LeftOut
from fumehood.observer.log.packing import MAX_UNPACKED

FORMAT = 1
MANIFEST, LOG, CONTENT_FOLDER = "manifest.json", "effects.jsonl", "content"
# At this level zlib packs nothing as tightly as the ratio at which readers refuse a bundle.
_LEVEL = 3
_TOO_SMALL_TO_PACK = 128
_CHUNK = 1 << 20


class BundleFacts(TypedDict):
    """All of the manifest but its format and its list of members."""

    session: str
    state: str | None
    seal: str | None
    version: str  # of the Fumehood that exported it
    unicode: str  # the version of its Python's tables
    content_left_out: list[LeftOut]
    content_left_out_count: int


def member_for(digest: str) -> str:
    return f"{CONTENT_FOLDER}/{digest}"


def measure(file: BinaryIO) -> tuple[int, str]:
    """The size and the digest of what is left to read."""
    digest, size = hashlib.sha256(), 0
    while chunk := file.read(_CHUNK):
        digest.update(chunk)
        size += len(chunk)
    return size, digest.hexdigest()


class _Window:
    """A file's latest bytes, in memory. zipfile seeks back for each member, which flushes a plain buffer."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._start, self._held = file, file.tell(), io.BytesIO()

    def tell(self) -> int:
        return self._start + self._held.tell()

    def seek(self, position: int) -> None:
        if self._start <= position <= self._start + self._held.seek(0, io.SEEK_END):
            self._held.seek(position - self._start)
        else:
            self._move_to(position)

    def write(self, data: bytes) -> int:
        self._held.write(data)
        if self._held.tell() >= _CHUNK:
            self.flush()
        return len(data)

    def flush(self) -> None:
        self._move_to(self.tell())

    def _move_to(self, position: int) -> None:
        self._file.write(self._held.getvalue())
        self._start, self._held = self._file.seek(position), io.BytesIO()


def _manifest(facts: BundleFacts, listing: Iterator[tuple[str, int, str]]) -> bytes:
    """As `json.dumps` would indent it, which is slow for a long list."""
    text = io.BytesIO()
    text.write(json.dumps({"format": FORMAT, **portable(facts)}, indent=2).removesuffix("\n}").encode())
    for number, (name, size, digest) in enumerate(listing):
        start = "," if number else ',\n  "members": {'
        text.write(
            f'{start}\n    "{name}": {{\n      "size": {size},\n      "sha256": "{digest}"\n    }}'.encode()
        )
    text.write(b"\n  }\n}\n")
    return text.getvalue()


def write_bundle(
    output: BinaryIO,
    facts: BundleFacts,
    files: Mapping[str, BinaryIO],
    sizes: Mapping[str, int],
    contents: Callable[[str], bytes | None],
) -> None:
    """`files` are read twice, from their starts. `sizes` names the contents, by their digests."""
    of_files = [(name, *measure(file)) for name, file in files.items()]
    manifest = _manifest(facts, chain(of_files, ((member_for(each), sizes[each], each) for each in sizes)))
    if len(manifest) + sum(size for _, size, _ in of_files) + sum(sizes.values()) > MAX_UNPACKED:
        raise FumehoodError(
            f"the record is larger than a bundle's {MAX_UNPACKED >> 30} GiB",
            "Copy its effects.jsonl instead: a plain log has no limit.",
        )
    window = cast(BinaryIO, _Window(output))
    with zipfile.ZipFile(window, "w", zipfile.ZIP_DEFLATED, compresslevel=_LEVEL) as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), manifest, zipfile.ZIP_DEFLATED, _LEVEL)
        del manifest
        for name, size, _ in of_files:
            files[name].seek(0)
            with archive.open(name, "w", force_zip64=size > 1 << 30) as member:
                shutil.copyfileobj(files[name], member, _CHUNK)
        for digest, size in sizes.items():
            method = zipfile.ZIP_STORED if size < _TOO_SMALL_TO_PACK else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(member_for(digest)), contents(digest) or b"", method, _LEVEL)
