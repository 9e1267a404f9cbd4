"""One record from the ring: `struct event` of probes/bpf/events.h, and what follows it."""

from typing import NamedTuple

from fumehood.observer.receipt.touched import TYPE_NAMES
from fumehood.probes import layout

FILE_KINDS = {
    layout.KIND_CREATE: "create",
    layout.KIND_OPEN: "open",
    layout.KIND_WRITE: "write",
    layout.KIND_MAP: "map",
    layout.KIND_ATTR: "attr",
    layout.KIND_DELETE: "delete",
    layout.KIND_RENAME: "rename",
    layout.KIND_LINK: "link",
}
ATTRIBUTES = ("mode", "owner", "times", "extended")
TYPES = {0: "file", **TYPE_NAMES}  # an unlink does not say what it removed

_HEADER = layout.EVENT.size
_unpack = layout.EVENT.unpack_from


class RingEvent(NamedTuple):
    time: int
    was: int
    actor: int
    pid: int
    thread: int
    number: int
    verdict: int
    kind: int
    detail: int
    flags: int
    first: bytes
    second: bytes
    arguments: bytes


def parse_ring_event(data: bytes) -> RingEvent:
    header = _unpack(data)
    first = _HEADER + header[-2]
    second = first + header[-1]
    return tuple.__new__(RingEvent, (*header[:-2], data[_HEADER:first], data[first:second], data[second:]))
