"""Reads the name and the addresses in a DNS answer.

Every session needs this, and importing a DNS library would add half to the time of a start. Only the
question's name is wanted, which is never compressed. A test holds this to dnspython.
"""

import socket
import struct
from contextlib import suppress

_HEADER = struct.Struct(">2xHHH4x")  # flags, and the counts of questions and answers
_RECORD = struct.Struct(">HH4xH")  # type, class and the data's length
_IS_ANSWER, _OPCODE, _POINTER, _LONGEST_LABEL, _LONGEST_NAME = 0x8000, 0x7800, 0xC0, 63, 255
_FAMILIES = {(1, 1, 4): socket.AF_INET, (28, 1, 16): socket.AF_INET6}  # A and AAAA, in the class IN
_PLAIN = frozenset(b"abcdefghijklmnopqrstuvwxyz0123456789-_")


def _labels(message: bytes, offset: int) -> tuple[list[bytes], int]:
    """Up to the name's end or its pointer, and where that leaves off."""
    labels = []
    while 0 < (length := message[offset]) <= _LONGEST_LABEL:
        labels.append(message[offset + 1 : offset + 1 + length])
        offset += 1 + length
    return labels, offset + 1 + (length >= _POINTER)


def _spelt(label: bytes) -> str:
    """As in a zone file, so that a dot within a label cannot pass for one between two."""
    return "".join(chr(byte) if byte in _PLAIN else f"\\{byte:03}" for byte in label.lower())


def parse_answer(message: bytes) -> tuple[str, list[str]] | None:
    """None if it is no answer to one question. Of one that is cut short, the addresses that are whole."""
    try:
        flags, questions, answers = _HEADER.unpack_from(message)
        labels, offset = _labels(message, _HEADER.size)
    except (struct.error, IndexError):
        return None
    if (
        flags & (_IS_ANSWER | _OPCODE) != _IS_ANSWER
        or questions != 1
        or offset - _HEADER.size > _LONGEST_NAME
    ):
        return None
    addresses, offset = [], offset + 4
    with suppress(struct.error, IndexError, ValueError):
        for _ in range(answers):
            offset = _labels(message, offset)[1]
            shape, offset = _RECORD.unpack_from(message, offset), offset + _RECORD.size
            if family := _FAMILIES.get(shape):
                addresses.append(socket.inet_ntop(family, message[offset : offset + shape[2]]))
            offset += shape[2]
    return ".".join(map(_spelt, labels)) or ".", addresses


def without_length(segment: bytes) -> bytes:
    """Over TCP a message follows its length, which some servers send in a segment of its own."""
    return (
        segment if parse_answer(segment) and int.from_bytes(segment[:2]) != len(segment) - 2 else segment[2:]
    )
