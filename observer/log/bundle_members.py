"""What every form of a bundle has, packed or not: members by name, and a manifest that lists them."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from typing import BinaryIO, NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.observer.log.bundle_writer import FORMAT, LOG, MANIFEST, measure
from fumehood.observer.log.reader import check_format

FRESH_COPY = "Get a fresh copy, or run `fumehood export` again on the host that recorded it."


class Manifest(NamedTuple):
    state: str | None
    seal: str | None
    members: dict[str, tuple[int, str]]  # each one's size and digest
    fields: Mapping[str, object]  # all of it, unchecked


def _text_or_none(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _is_listing(members: object) -> bool:
    return isinstance(members, dict) and all(
        isinstance(each, dict) and isinstance(each.get("size"), int) and isinstance(each.get("sha256"), str)
        for each in members.values()
    )


def parse_manifest(data: bytes, bundle: str) -> Manifest:
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError):
        fields = None
    if isinstance(fields, dict) and isinstance(fields.get("format"), int):
        check_format(bundle, fields["format"], FORMAT)
        if _is_listing(fields.get("members")):
            members = {name: (each["size"], each["sha256"]) for name, each in fields["members"].items()}
            state, seal = _text_or_none(fields.get("state")), _text_or_none(fields.get("seal"))
            return Manifest(state, seal, members, fields)
    raise FumehoodError(f"{bundle} has a {MANIFEST} that is damaged, or not a bundle's", FRESH_COPY)


def is_litter(path: str) -> bool:
    """What a Mac leaves in each folder that it shows or packs."""
    name = path.rpartition("/")[2]
    return name == ".DS_Store" or name.startswith("._")


class BundleMembers(ABC):
    name: str
    manifest: Manifest | None
    members: Collection[str]  # those that `open` gives
    strays: Collection[str] = ()  # whatever else a person would find there

    @abstractmethod
    def open(self, member: str) -> BinaryIO:
        """By its name in the manifest."""

    def __contains__(self, member: str) -> bool:
        return member in self.members

    def open_log(self) -> BinaryIO:
        return self.open(LOG)

    def measure(self, member: str) -> tuple[int, str]:
        """Its size and digest."""
        with self.open(member) as file:
            return measure(file)

    def differences(self) -> Iterator[str]:
        """From the manifest. The log is left to its chain, which a change of line ends does not break."""
        for member, listed in self.manifest.members.items() if self.manifest else ():
            if member not in self:
                yield f"{member[:200]} is in the manifest but not in the bundle"
            elif member != LOG and self.measure(member) != listed:
                yield f"{member[:200]} differs from its entry in the manifest"
