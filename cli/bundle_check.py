"""Which of a bundle's members follow from its log. The manifest proves nothing: anyone can rewrite it."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.text import portable
from fumehood.base.version import VERSION
from fumehood.cli.bundle_contents import DERIVED, derive, record_in
from fumehood.cli.record_contents import RecordedChanges, read_changes
from fumehood.observer.log.bundle_members import BundleMembers, Manifest
from fumehood.observer.log.bundle_writer import CONTENT_FOLDER, LOG, MANIFEST, measure, member_for
from fumehood.observer.log.chain_block import Fault


class Finding(NamedTuple):
    fault: Fault | None
    vouched: list[str]
    unvouched: list[str]
    why: str | None  # some are not vouched for, though there is no fault
    contents_missing: int | None = None  # changed files that have no diff; None if that was not looked at


def is_of_this_version(bundle: BundleMembers) -> bool:
    return bundle.manifest is not None and bundle.manifest.fields.get("version") == VERSION


def _finding(bundle: BundleMembers, vouched: Iterable[str], why: str | None) -> Finding:
    known = set(vouched)
    others = {*bundle.members, *bundle.strays} - known - {LOG, MANIFEST}
    # The members for people first, since a list may be cut short.
    ordered = sorted(others, key=lambda name: (name not in DERIVED, name))
    return Finding(None, sorted(known), ordered, why if others else None)


def spoilt_by(fault: Fault, bundle: BundleMembers) -> Finding:
    return _finding(bundle, (), None)._replace(fault=fault)


def _changes_in(bundle: BundleMembers) -> RecordedChanges:
    with bundle.open_log() as log:
        return read_changes(record_in(bundle, log))


def _sound_contents(bundle: BundleMembers) -> set[str]:
    """The log names each by its digest, so these can be checked whoever packed them."""
    if any(name.startswith(f"{CONTENT_FOLDER}/") for name in bundle.members):
        with suppress(FumehoodError):
            named = {
                member_for(digest) for each in _changes_in(bundle).transitions for digest in each.digests()
            }
            return {name for name in named if name in bundle and member_for(bundle.measure(name)[1]) == name}
    return set()


def _other_maker(manifest: Manifest | None) -> str:
    if manifest is None:
        return "there is no readable manifest to say which version made them"
    version = manifest.fields.get("version")
    # The text is a forger's to choose.
    is_plain = isinstance(version, str) and re.fullmatch(r"\d{1,4}(\.\d{1,4}){1,3}", version)
    maker = f"Fumehood {version}" if is_plain else "another version"
    return f"the manifest says that {maker} made them, and {VERSION} can check only what it makes itself"


def _paths_in(left_out: object) -> object:
    """The reasons are the exporting host's word: a bundle cannot show why it lacks something."""
    if not isinstance(left_out, list):
        return left_out
    return [each.get("path") if isinstance(each, dict) else each for each in left_out]


def _false_facts(stated: Mapping[str, object], true: Mapping[str, object]) -> Iterator[str]:
    for name in ("session", "state", "content_left_out_count"):
        if stated.get(name) != true[name]:
            yield f"the manifest's `{name}` does not follow from the log and the contents"
    if _paths_in(stated.get("content_left_out")) != _paths_in(true["content_left_out"]):
        yield "the manifest's `content_left_out` does not follow from the log and the contents"


def _wrong_names(manifest: Manifest, expected: set[str]) -> Iterator[str]:
    for name in sorted(expected - manifest.members.keys()):
        yield f"{name} is missing from the manifest"
    for name in sorted(manifest.members.keys() - expected):
        yield f"{name[:200]} is in the manifest, but does not follow from the log"


def check_members(bundle: BundleMembers) -> Finding:
    """For a bundle whose chain holds. One of this version must agree with its manifest already."""
    manifest = bundle.manifest
    if manifest is None or not is_of_this_version(bundle):
        return _finding(bundle, _sound_contents(bundle), _other_maker(manifest))
    with ExitStack() as stack, bundle.open_log() as log:
        facts, sizes, _, files = derive(record_in(bundle, log), manifest.state, stack)
        differing = [name for name, file in files.items() if manifest.members.get(name) != measure(file)]
    following = {*DERIVED, *map(member_for, sizes)}
    # Which characters are spelt out depends on Python's tables.
    is_excused = manifest.fields.get("unicode", unicodedata.unidata_version) != unicodedata.unidata_version
    for text in (
        *_wrong_names(manifest, {LOG, *following}),
        *_false_facts(manifest.fields, portable(facts)),
        *(f"{name} is not what the log gives: it was changed" for name in differing if not is_excused),
    ):
        return spoilt_by(Fault("member", text), bundle)
    why = (
        "they differ from what the log gives here; the manifest says that another Python made them"
        if differing
        else "they are not in the manifest, so someone added them"
    )
    finding = _finding(bundle, following.difference(differing), why)
    return finding._replace(contents_missing=facts["content_left_out_count"])
