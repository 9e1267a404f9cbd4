"""One session's log, read on from a position."""

import os
from collections.abc import Iterator
from typing import BinaryIO, cast

from fumehood.base.errors import FumehoodError
from fumehood.base.times import now
from fumehood.fleet.stream.cursor import Position
from fumehood.fleet.stream.lines import MISSED, Fields, Format, Line, text_of
from fumehood.observer.log.reader import MAX_LINE, LogReader, any_event

# Little enough that one busy session does not keep another's denial waiting.
_STEP_BYTES = 64 << 10
_SEAL, _EXEC = b'{"kind":"seal",', b'{"kind":"exec",'


def missed(reason: str, text: str, after: int) -> Fields:
    """No event has a negative number, and a repeat of this notice has the same one."""
    return {"kind": MISSED, "time": now(), "reason": reason, "text": text, "seq": -2 - after}


class Source:
    """It holds no descriptor, since one process follows very many."""

    def __init__(self, path: str, session: str, position: Position, form: type[Format]) -> None:
        """Raises OSError or FumehoodError."""
        self._path, self._session, self.position = path, session, position
        self.is_at_end = False
        with open(path, "rb") as file:
            self._header = LogReader(file, path, checks_chain=False).header
        self._format = form(self._header["host"], session, self._header)
        if position.offset:
            self._recall()

    def _recall(self) -> None:
        with open(self._path, "rb") as file:
            left = self.position.offset
            while left > 0 and (line := file.readline(MAX_LINE)):
                left -= len(line)
                if line.startswith(_EXEC) and (event := any_event(line.decode(errors="replace"))):
                    self._format.recall(event)

    def lines(self, event: Fields) -> list[Line]:
        host = self._header["host"]
        return [Line(host, self._session, event, text_of(each)) for each in self._format.objects(event)]

    def _whole_lines(self, file: BinaryIO, *, is_final: bool) -> list[bytes]:
        data = file.read(_STEP_BYTES)
        if len(data) == _STEP_BYTES and not data.endswith(b"\n"):
            data += file.readline(MAX_LINE)
        *lines, rest = data.split(b"\n")
        if len(rest) >= MAX_LINE:
            raise FumehoodError(f"{self._path} has a line of more than {MAX_LINE >> 20} MiB", "")
        self.is_at_end = len(data) < _STEP_BYTES or bool(rest)
        return [*lines, rest] if rest and is_final else lines

    def _events(self, lines: list[bytes]) -> Iterator[Fields]:
        offset, seq = self.position
        for line in lines:
            event: Fields | None = None
            if not offset:
                event = {**self._header, "time": self._header["started_at"], "seq": 0}
            elif line.strip() and not line.startswith(_SEAL):
                event = cast(Fields | None, any_event(f"{line.decode(errors='replace')}\n"))
                if not event or type(event.get("seq")) is not int:
                    event = missed("damaged", f"the line after event {seq} cannot be read", seq)
                elif event["seq"] > seq + 1:
                    yield missed("damaged", f"events {seq + 1} to {event['seq'] - 1} are not in the log", seq)
            offset += len(line) + 1
            if event:
                # A damaged line most likely held the next event.
                seq = event["seq"] if event["seq"] >= 0 else seq + 1
                yield event
        self.position = Position(offset, seq)

    def step(self, *, is_final: bool) -> list[Line]:
        """`is_final` if nothing writes to the log any more. Raises OSError or FumehoodError."""
        if os.stat(self._path).st_size <= self.position.offset:
            self.is_at_end = True
            return []
        with open(self._path, "rb") as file:
            file.seek(self.position.offset)
            lines = self._whole_lines(file, is_final=is_final)
        return [line for event in self._events(lines) for line in self.lines(event)]
