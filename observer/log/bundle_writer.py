"""Writes a bundle: a ZIP archive that begins with its manifest. docs/reference/bundles.md has the format."""

import hashlib
import json
import shutil
import zipfile
from collections.abc import Mapping
from typing import BinaryIO, TypedDict

from fumehood.base.errors import FumehoodError
from fumehood.base.text import portable
from fumehood.observer.events import LeftOut
from fumehood.observer.log.packing import MAX_UNPACKED

FORMAT = 1
MANIFEST, LOG = "manifest.json", "effects.jsonl"
# At this level zlib packs nothing as tightly as the ratio at which readers refuse a bundle.
_LEVEL = 3


class RecordFacts(TypedDict):
    session: str
    state: str | None
    seal: str | None
    version: str  # of the Fumehood that exported it


class ContentFacts(TypedDict):
    content_left_out: list[LeftOut]
    content_left_out_count: int


class BundleFacts(RecordFacts, ContentFacts):
    """All of the manifest but its format and its list of members."""


class _Listed(TypedDict):
    size: int
    sha256: str


def _listed(file: BinaryIO) -> _Listed:
    file.seek(0)
    digest, size = hashlib.sha256(), 0
    while chunk := file.read(1 << 20):
        digest.update(chunk)
        size += len(chunk)
    return {"size": size, "sha256": digest.hexdigest()}


def write_bundle(output: BinaryIO, facts: BundleFacts, members: Mapping[str, BinaryIO]) -> None:
    """`facts` go into the manifest. Members are read twice, and must not change; `output` may be a pipe."""
    listing = {name: _listed(file) for name, file in members.items()}
    manifest = (
        json.dumps({"format": FORMAT, **portable(facts), "members": listing}, indent=2).encode() + b"\n"
    )
    if len(manifest) + sum(each["size"] for each in listing.values()) > MAX_UNPACKED:
        raise FumehoodError(
            f"the record is larger than a bundle's {MAX_UNPACKED >> 30} GiB",
            "Copy its effects.jsonl instead: a plain log has no limit.",
        )
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=_LEVEL) as archive:
        with archive.open(MANIFEST, "w") as member:
            member.write(manifest)
        for name, file in members.items():
            file.seek(0)
            with archive.open(name, "w", force_zip64=listing[name]["size"] > 1 << 30) as member:
                shutil.copyfileobj(file, member)
