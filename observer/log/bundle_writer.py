"""Writes a bundle: a ZIP archive that begins with its manifest. docs/reference/bundles.md has the format."""

import json
import shutil
import zipfile
from typing import TYPE_CHECKING, BinaryIO, TypedDict

from fumehood.base.errors import FumehoodError
from fumehood.base.text import portable
from fumehood.observer.events import LeftOut
from fumehood.observer.log.packing import MAX_UNPACKED

if TYPE_CHECKING:
    from fumehood.observer.log.bundle_members import BundleMembers

FORMAT = 1
MANIFEST, LOG, CONTENT_FOLDER = "manifest.json", "effects.jsonl", "content"
# At this level zlib packs nothing as tightly as the ratio at which readers refuse a bundle.
_LEVEL = 3


class BundleFacts(TypedDict):
    """All of the manifest but its format and its list of members."""

    session: str
    state: str | None
    seal: str | None
    version: str  # of the Fumehood that exported it
    unicode: str  # the version of its Python's tables
    content_left_out: list[LeftOut]
    content_left_out_count: int


def write_bundle(output: BinaryIO, facts: BundleFacts, bundle: "BundleMembers") -> None:
    """`facts` go into the manifest. Members are read twice, and must not change; `output` may be a pipe."""
    measures = {name: bundle.measure(name) for name in bundle.members}
    listing = {name: {"size": size, "sha256": digest} for name, (size, digest) in measures.items()}
    manifest = (
        json.dumps({"format": FORMAT, **portable(facts), "members": listing}, indent=2).encode() + b"\n"
    )
    if len(manifest) + sum(size for size, _ in measures.values()) > MAX_UNPACKED:
        raise FumehoodError(
            f"the record is larger than a bundle's {MAX_UNPACKED >> 30} GiB",
            "Copy its effects.jsonl instead: a plain log has no limit.",
        )
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=_LEVEL) as archive:
        with archive.open(MANIFEST, "w") as member:
            member.write(manifest)
        for name, (size, _) in measures.items():
            with bundle.open(name) as file, archive.open(name, "w", force_zip64=size > 1 << 30) as member:
                shutil.copyfileobj(file, member)
