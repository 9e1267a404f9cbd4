"""One record from the ring, `struct event` of probes/bpf/events.h, and its fields as the log spells them."""

import socket
from typing import TYPE_CHECKING, NamedTuple

from fumehood.observer.receipt.touched import TYPE_NAMES
from fumehood.probes import layout

if TYPE_CHECKING:
    from fumehood.observer.events import FileEvent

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

INODE_MASK = 0xFFFFFFFF  # a record has room for this much of an inode's number
_IPV4_MAPPED = bytes(10) + b"\xff\xff"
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


def address_in(raw: bytes) -> str:
    if raw.startswith(_IPV4_MAPPED):
        return socket.inet_ntop(socket.AF_INET, raw[len(_IPV4_MAPPED) :])
    return socket.inet_ntop(socket.AF_INET6, raw)


def protocol_of(record: RingEvent) -> str:
    return {socket.IPPROTO_TCP: "tcp", socket.IPPROTO_UDP: "udp"}.get(record.detail, str(record.detail))


def file_event(record: RingEvent, time: str, path: str, rule: str, old_path: str) -> "FileEvent":
    by = record.actor
    match record.kind:
        case layout.KIND_CREATE:
            made = TYPES.get(record.detail, "other")
            return {"kind": "create", "time": time, "by": by, "path": path, "rule": rule, "type": made}
        case layout.KIND_DELETE:
            removed = TYPES.get(record.detail, "other")
            return {"kind": "delete", "time": time, "by": by, "path": path, "rule": rule, "type": removed}
        case layout.KIND_OPEN:
            return {"kind": "open", "time": time, "by": by, "path": path, "rule": rule}
        case layout.KIND_WRITE:
            return {"kind": "write", "time": time, "by": by, "path": path, "rule": rule}
        case layout.KIND_MAP:
            return {"kind": "map", "time": time, "by": by, "path": path, "rule": rule}
        case layout.KIND_ATTR:
            what = ATTRIBUTES[record.detail]
            return {"kind": "attr", "time": time, "by": by, "path": path, "rule": rule, "what": what}
        case layout.KIND_RENAME:
            return {
                "kind": "rename",
                "time": time,
                "by": by,
                "path": path,
                "rule": rule,
                "old_path": old_path,
            }
        case layout.KIND_LINK if record.flags & layout.FLAG_UNLINKED:
            return {"kind": "create", "time": time, "by": by, "path": path, "rule": rule, "type": "file"}
        case layout.KIND_LINK:
            return {"kind": "link", "time": time, "by": by, "path": path, "rule": rule, "old_path": old_path}
    raise ValueError(f"{record.kind} is no kind of file event")


def add_flags(event: "FileEvent", record: RingEvent) -> None:
    flags = record.flags
    if event["kind"] == "rename":
        if flags & layout.FLAG_WAS_KNOWN:
            event["replaced"] = bool(record.was)
        if flags & layout.FLAG_EXCHANGE:
            event["exchange"] = True
    elif event["kind"] == "write" or event["kind"] == "map" or event["kind"] == "attr":
        if event["kind"] != "write" and flags & layout.FLAG_WAS_KNOWN and not flags & layout.FLAG_UNTIMED:
            event["was"] = str(record.was)
        if flags & layout.FLAG_SHARED:
            event["inode"] = record.number & INODE_MASK
        if flags & layout.FLAG_UNLINKED:
            event["unlinked"] = True
