"""The filter by which the probes pass over most reads: see probes/bpf/reads.h.

It holds one name from the path of each secret, and of each root whose reads are recorded.
"""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache

from fumehood.linux.mount_table import Location, MountTable
from fumehood.policy.globs import Segment
from fumehood.policy.secrets import Secrets
from fumehood.probes import layout

_WORD, _AFFIX = 8, 3  # in bytes


def _mix(state: int, value: int) -> int:
    state = (state ^ value) * 0x9E3779B97F4A7C15 & (1 << 64) - 1
    return state ^ state >> 29


def _number(text: bytes) -> int:
    return int.from_bytes(text, "little")


@lru_cache(maxsize=1024)
def hash_of_name(name: str) -> int:
    raw = os.fsencode(name)
    return _mix(_mix(len(raw), _number(raw[:_WORD])), _number(raw[-_WORD:]))


def _hash_of_place(place: Location) -> int:
    name = place.path.rpartition("/")[2]
    return hash_of_name(name) if name else _mix(_mix(0, place.device), place.device)


def _hash_of_segment(segment: Segment) -> int | None:
    """None if too little of the name is known."""
    if len(segment) < 2:
        return hash_of_name(segment[0]) if segment else None
    first, last = os.fsencode(segment[0]), os.fsencode(segment[-1])
    if len(first) >= _AFFIX:
        return _mix(layout.FILTER_PREFIX << 24, _number(first[:_AFFIX]))
    return _mix(layout.FILTER_SUFFIX << 24, _number(last[-_AFFIX:])) if len(last) >= _AFFIX else None


def _hashes_of_folder(folder: str, mounts: MountTable) -> Iterator[int]:
    """The probes see a file's names only up to the top of its filesystem."""
    yield _hash_of_place(mounts.locate(folder))
    yield from (_hash_of_place(Location(each.device, each.root)) for each in mounts.beneath(folder))


def _hashes_of_secrets(secrets: Secrets, mounts: MountTable) -> Iterator[int]:
    yield from (hash_of_name(path.rpartition("/")[2]) for path in secrets.paths)
    for folder, segments, _ in secrets.wild:
        last = _hash_of_segment(segments[-1])
        yield from _hashes_of_folder(folder, mounts) if last is None else [last]
    for mount in mounts.mounts:
        if secrets.origin(mount.point):
            yield _hash_of_place(Location(mount.device, mount.root))


def compile_name_filter(secrets: Secrets, roots: Iterable[str], mounts: MountTable) -> bytes:
    of_roots = (_mix(each, layout.FILTER_ROOT) for root in roots for each in _hashes_of_folder(root, mounts))
    bits = bytearray(layout.FILTER_BITS // 8)
    for rest in {*_hashes_of_secrets(secrets, mounts), *of_roots}:
        for _ in range(layout.FILTER_PROBES):
            rest, bit = divmod(rest, layout.FILTER_BITS)
            bits[bit >> 3] |= 1 << (bit & 7)
    return bytes(bits)
