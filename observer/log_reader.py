"""Reads an effect log as a stream, including one that a crash cut short or an editor saved."""

import codecs
import io
import json
import os
from collections.abc import Iterator
from typing import BinaryIO

from fumehood.base.errors import FumehoodError
from fumehood.base.text import EXACT_SUFFIX, Json, exact
from fumehood.observer.log_writer import FORMAT

MAX_LINE = 64 << 20
_TAIL = 4096
_GZIP = b"\x1f\x8b"


def _as_text(file: BinaryIO) -> io.TextIOWrapper:
    start = file.read(2)
    file.seek(0)
    if start == _GZIP:
        import gzip

        file = gzip.GzipFile(fileobj=file)  # type: ignore[assignment]
        start = file.read(2)
        file.seek(0)
    is_wide = start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return io.TextIOWrapper(file, "utf-16" if is_wide else "utf-8-sig", "replace")


def _parse(line: str) -> Json | None:
    try:
        event = json.loads(line)
        if EXACT_SUFFIX in line:
            event = exact(event)
    except (ValueError, TypeError, RecursionError):
        return None
    return event if isinstance(event, dict) and isinstance(event.get("kind"), str) else None


class LogReader:
    def __init__(self, file: BinaryIO, name: str) -> None:
        self.name = name
        # Whether it has an "end" event, where that can be told without reading it all.
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL))
        self.has_ended = b'\n{"kind":"end",' in file.read(_TAIL)
        file.seek(0)
        self.damaged_lines: list[int] = []
        self.is_cut = False
        self._lines = enumerate(self._read_lines(file), 1)
        self.header = self._read_header()

    def _read_lines(self, file: BinaryIO) -> Iterator[str]:
        import zlib

        try:
            text = _as_text(file)
            while line := text.readline(MAX_LINE):
                if len(line) == MAX_LINE:
                    raise FumehoodError(
                        f"{self.name} has a line of more than {MAX_LINE >> 20} MiB",
                        "Check that it is an effect log.",
                    )
                yield line
        except (EOFError, zlib.error, UnicodeError):
            self.is_cut = True

    def _read_header(self) -> Json:
        header = next((_parse(line) for _, line in self._lines if line.strip()), None)
        if not header or header["kind"] != "header" or not isinstance(header.get("format"), int):
            raise FumehoodError(
                f"{self.name} is not an effect log: it does not begin with a header line",
                "Give a session (see `fumehood ls`) or the path of its effects.jsonl.",
            )
        if header["format"] > FORMAT:
            raise FumehoodError(
                f"{self.name} has format {header['format']}, and this version reads up to {FORMAT}",
                "Upgrade Fumehood to open it.",
            )
        return header

    def events(self, *, skip: tuple[str, ...] = ()) -> Iterator[tuple[int, Json]]:
        """Each event after the header, with its line number. Kinds in `skip` may be left unparsed."""
        prefixes = tuple(f'{{"kind":"{kind}",' for kind in skip)
        for number, line in self._lines:
            if line.startswith(prefixes) or line.isspace():
                continue
            if event := _parse(line):
                yield number, event
            elif line.endswith("\n"):
                self.damaged_lines.append(number)
            else:
                self.is_cut = True
