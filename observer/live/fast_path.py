"""The drain's inner loop. Nearly all records are plain file events, reads or repeats, and end here.

It spells a file event exactly as the translator and the log's writer would. A test holds it to that.
"""

import struct
from collections.abc import Callable
from json.encoder import encode_basestring_ascii
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.text import has_raw_bytes
from fumehood.base.times import whole_second
from fumehood.observer.live.reads import Reads
from fumehood.observer.live.ring_event import ATTRIBUTES, FILE_KINDS, TYPES
from fumehood.observer.receipt.touched import Touched
from fumehood.probes import layout
from fumehood.probes.ring import FRAME_BYTES

if TYPE_CHECKING:
    from fumehood.observer.events import Counted


# The frame's length; then time, was, actor; verdict, kind, detail and flags as one; the subjects' lengths.
_START = struct.Struct("<I4xQQI12x10sHH2x")
_SHAPE = struct.Struct("<IHHH")
_THREAD = slice(FRAME_BYTES + 24, FRAME_BYTES + 28)
_FROM_NUMBER = FRAME_BYTES + 28
_SUCCESS = bytes(4) + _SHAPE.pack(0, layout.KIND_OUTCOME, 0, 0)
_PLAIN_READ = _SHAPE.pack(0, layout.KIND_READ, layout.INTEREST_PLAIN, 0)
_PLAIN_FLAGS = layout.FLAG_ENTRY | layout.FLAG_LINK | layout.FLAG_WAS_KNOWN | layout.FLAG_PENDING

RepeatKey = tuple[int, bytes]


def repeat_key(actor: int, batch: bytes, offset: int, length: int) -> RepeatKey:
    return actor, batch[offset + _FROM_NUMBER : offset + FRAME_BYTES + length]


class _Form(NamedTuple):
    """What all events of one shape have in common."""

    kind: str
    rule: str
    detail: str
    fields: str  # the rule and the detail, as they stand in the line
    has_was: bool
    is_pending: bool


class FastPath:
    def __init__(
        self,
        path_of: Callable[[bytes], str | None],
        rule_name: Callable[[int], str],
        touched: Touched,
        reads: Reads,
        *,
        is_audited: bool,
    ) -> None:
        self._path_of, self._rule_name, self._touched = path_of, rule_name, touched
        self._reads, self._is_audited = reads, is_audited
        self._forms: dict[bytes, _Form | None] = {}
        # Within one batch: the event that a connect or a denial gave, if any.
        self.repeats: dict[RepeatKey, Counted | None] = {}
        self.watch: Callable[[str, int], None] | None = None  # sees each file event's path and actor

    def _form_of(self, shape: bytes) -> _Form | None:
        verdict, number, detail, flags = _SHAPE.unpack(shape)
        kind = FILE_KINDS.get(number)
        if not kind or flags & ~_PLAIN_FLAGS or not verdict & layout.VERDICT_RECORD:
            return None
        if self._is_audited and kind in ("rename", "link"):
            return None
        rule, spelt = self._rule_name(verdict), ""
        if not rule:
            return None
        fields = f'"rule":{encode_basestring_ascii(rule)}'
        if kind in ("create", "delete"):
            spelt = TYPES.get(detail, "other")
            fields += f',"type":"{spelt}"'
        elif kind == "attr":
            spelt = ATTRIBUTES[detail]
            fields += f',"what":"{spelt}"'
        has_was = bool(flags & layout.FLAG_WAS_KNOWN) and kind in ("map", "attr", "rename")
        is_pending = bool(flags & layout.FLAG_PENDING)
        return None if has_raw_bytes(rule) else _Form(kind, rule, spelt, fields, has_was, is_pending)

    def take(self, batch: bytes, offset: int, boot_time: int, add: Callable[[str], None]) -> int:
        """Adds a line, not yet closed, for each file event. Returns where the first other record begins."""
        unpack, forms, path_of, touched = _START.unpack_from, self._forms, self._path_of, self._touched
        repeats, watch, quoted, size = self.repeats, self.watch, encode_basestring_ascii, len(batch)
        header_size, seconds, clock, read_path = _START.size, "", "", self._reads.plain_path
        while offset + header_size <= size:
            length, time, was, actor, shape, first_length, second_length = unpack(batch, offset)
            following = offset + (length + FRAME_BYTES + 7 & -8)
            if following > size:
                break
            digits = f"{boot_time + time}"
            if digits[:-9] != seconds:
                clock = whole_second(seconds := digits[:-9])
            if shape == _PLAIN_READ:
                read = read_path(batch[offset + header_size : offset + header_size + first_length])
                if not read.isascii() and has_raw_bytes(read):
                    break
                if read:
                    add(
                        f'{{"kind":"read","time":"{clock}.{digits[-9:-3]}Z","by":{actor},"path":{quoted(read)}'
                    )
                offset = following
                continue
            if shape not in forms:
                forms[shape] = self._form_of(shape)
            if (form := forms[shape]) is None:
                if was or (key := repeat_key(actor, batch, offset, length)) not in repeats:
                    break
                if event := repeats[key]:
                    event["count"] += 1
                offset = following
                continue

            kind, rule, detail, fields, has_was, is_pending = form
            second = offset + header_size + first_length
            path = path_of(batch[second - first_length : second])
            old_path = path_of(batch[second : second + second_length]) if second_length else ""
            if path is None or old_path is None:
                break
            if not (path.isascii() and old_path.isascii()) and has_raw_bytes(path + old_path):
                break
            if old_path and self._reads.sheds_secrecy(old_path, path):
                break
            if is_pending:
                if not _has_succeeded(batch, offset, following):
                    break
                following += header_size

            if kind == "create":
                touched.create(path, actor, rule, detail)
            elif kind == "delete":
                touched.delete(path, actor, rule, detail)
            elif kind == "write":
                touched.write(path, actor, rule)
            elif kind == "rename":
                touched.rename(old_path, path, actor, rule, was != 0 if has_was else None)
            elif kind == "link":
                touched.link(old_path, path, actor, rule)
            elif kind != "open":
                touched.aim(path, actor, rule, detail or "content", was if has_was else None)
            if watch:
                watch(path, actor)

            if old_path:
                fields = f'{fields},"old_path":{quoted(old_path)}'
            if has_was and kind == "rename":
                fields += ',"replaced":true' if was else ',"replaced":false'
            elif has_was:
                fields = f'{fields},"was":"{was}"'
            add(
                f'{{"kind":"{kind}","time":"{clock}.{digits[-9:-3]}Z","by":{actor},"path":{quoted(path)},{fields}'
            )
            offset = following
        return offset


def _has_succeeded(batch: bytes, offset: int, following: int) -> bool:
    """Whether the very next record says so of this one."""
    outcome = batch[following : following + _START.size]
    return (
        int.from_bytes(outcome[:4], "little") == _START.size - FRAME_BYTES == len(outcome) - FRAME_BYTES
        and outcome.startswith(_SUCCESS, _FROM_NUMBER)
        and outcome[_THREAD] == batch[offset : offset + _START.size][_THREAD]
    )
