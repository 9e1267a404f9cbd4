"""Python's layouts and constants against the BTF of the compiled probes."""

import re
import struct
from pathlib import Path

import pytest

from fumehood.observer.live.ring_event import RingEvent
from fumehood.probes import layout

INT, ARRAY, STRUCT, UNION, ENUM, TYPEDEF, PROTOTYPE, VARIABLE, SECTION, TAG, ENUM64 = (
    1,
    3,
    4,
    5,
    6,
    8,
    13,
    14,
    15,
    17,
    19,
)
EXTRA = {INT: 4, ARRAY: 12, VARIABLE: 4, TAG: 4}
EACH = {STRUCT: 12, UNION: 12, ENUM: 8, PROTOTYPE: 8, SECTION: 12, ENUM64: 12}


def btf_types(code):
    """(kind, name, size, members) of each type; a member is its name and its last word."""
    start = code.index(b"\x9f\xeb\x01\x00\x18\x00\x00\x00") + 24
    types_at, types_length, names_at, _ = struct.unpack_from("<4I", code, start - 16)

    def name(offset):
        return code[start + names_at + offset :].partition(b"\0")[0].decode()

    code = code[: start + names_at + struct.unpack_from("<I", code, start - 4)[0]]
    offset = start + types_at
    while offset < start + types_at + types_length:
        title, info, size = struct.unpack_from("<3I", code, offset)
        kind, count, each = info >> 24 & 31, info & 0xFFFF, EACH.get(info >> 24 & 31, 0)
        places = [offset + 12 + each * index for index in range(count * (kind in (STRUCT, ENUM)))]
        words = [struct.unpack_from(f"<{each // 4}I", code, place) for place in places]
        yield kind, name(title), size, {name(member[0]): member[-1] for member in words}
        offset += 12 + EXTRA.get(kind, 0) + each * count


@pytest.fixture(scope="module", params=["lsm", "namespace"])
def types(request):
    code = Path(layout.__file__).with_name(f"{request.param}.bpf.o").read_bytes()
    return {(kind, name): (size, members) for kind, name, size, members in btf_types(code)}


def offsets(shape):
    """Where each item of a Struct begins; a counted one is an array."""
    items = re.findall(r"\d*\w", shape.format[1:])
    return [struct.calcsize("<" + "".join(items[:index])) for index in range(len(items))]


@pytest.mark.parametrize(
    "name", ["event", "cell", "session", "network", "process_key", "process", "address_key"]
)
def test_structs_agree(types, name):
    size, members = types[STRUCT, name]
    shape = getattr(layout, name.upper())
    assert (shape.size, offsets(shape)) == (size, [bits // 8 for bits in members.values()])


def test_an_events_fields_are_in_the_same_order(types):
    assert list(types[STRUCT, "event"][1])[:10] == list(RingEvent._fields)[:10]


def test_constants_agree(types):
    enums = ("kind", "action", "attribute", "flag", "verdict", "state", "port", "reach")
    enums += ("reads", "interest", "filter", "mark", "follow", "unseen", "slots")
    compiled = {name: value for enum in enums for name, value in types[ENUM, enum][1].items()}
    prefixes = tuple(f"{enum.upper()}_" for enum in enums)
    assert {name: value for name, value in vars(layout).items() if name.startswith(prefixes)} == compiled
