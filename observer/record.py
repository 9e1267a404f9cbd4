"""One record from the ring: `struct event` of probes/bpf/events.h, and what follows it."""

from typing import NamedTuple

from fumehood.probes import layout

_HEADER = layout.EVENT.size


class Record(NamedTuple):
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


def parse_record(data: bytes) -> Record:
    *fields, first, second = layout.EVENT.unpack_from(data)
    first += _HEADER
    second += first
    fields += (data[_HEADER:first], data[first:second], data[second:])
    return tuple.__new__(Record, fields)
