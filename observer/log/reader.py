"""Reads an effect log as a stream, including one that a crash cut short or an editor saved."""

from __future__ import annotations

import codecs
import io
import json
import os
import zlib
from array import array
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, BinaryIO

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.base.text import EXACT_SUFFIX, exact
from fumehood.observer.log.chain_watch import ChainWatch
from fumehood.observer.log.packing import is_gzip, unzipped
from fumehood.observer.log.validation import MisfitError, UnknownEvent, as_event, as_header
from fumehood.observer.log.writer import FORMAT

if TYPE_CHECKING:
    from fumehood.observer.events import End, Event, Header, Seal


MAX_LINE = 64 << 20
_TAIL = 4096
# Looking a codec up imports it, which a long-lived process must not leave for later.
_UTF_8 = codecs.lookup("utf-8-sig").name
_decode = json.JSONDecoder().raw_decode
_TAR_MARK, _TAR_MARK_END = (b"ustar\0", b"ustar "), 263


def unreadable(name: str, error: OSError) -> FumehoodError:
    return FumehoodError(
        f"{name} cannot be read: {error.strerror or error}",
        "Give a session (see `fumehood ls`) or the path of an effect log or a bundle that you may read.",
    )


def not_a_log(name: str) -> FumehoodError:
    return FumehoodError(
        f"{name} is not an effect log: it does not begin with a header line",
        "Give a session (see `fumehood ls`), the path of its effects.jsonl, or a bundle.",
    )


def check_format(name: str, found: int, known: int) -> None:
    if found > known:
        raise FumehoodError(
            f"{name} has format {found}, and this version reads up to {known}", "Upgrade Fumehood to open it."
        )


def first_bytes(file: BinaryIO, count: int = 2) -> bytes:
    # A pipe cannot be wound back, and a file in memory has no peek.
    if isinstance(file, io.BytesIO):
        return file.getvalue()[:count]
    return file.peek(count)[:count]  # type: ignore[attr-defined, no-any-return]


def _as_text(file: BinaryIO, name: str) -> io.TextIOWrapper:
    if is_gzip(first_bytes(file)):
        file = unzipped(file, name)
    if b"\0" in (start := first_bytes(file, _TAR_MARK_END)) and start.endswith(_TAR_MARK):
        raise FumehoodError(
            f"{name} is a tar archive", "Unpack it, and give the path of the log or the bundle."
        )
    is_wide = first_bytes(file) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return io.TextIOWrapper(file, "utf-16" if is_wide else _UTF_8, "replace")


def _parse(line: str) -> dict[str, object] | None:
    try:
        try:
            # Quicker than `json.loads`, but it takes no space around the value.
            fields, end = _decode(line)
            if line[end:] != "\n":
                raise ValueError
        except ValueError:
            fields = json.loads(line)
        if EXACT_SUFFIX in line:
            fields = exact(fields)
    except (ValueError, TypeError, RecursionError):
        return None
    return fields if isinstance(fields, dict) and isinstance(fields.get("kind"), str) else None


def any_event(line: str) -> Event | Seal | UnknownEvent | None:
    """None if the line is damaged."""
    return as_event(fields) if (fields := _parse(line)) else None


def known_event(line: str) -> Event | None:
    """None too for a seal."""
    event = any_event(line)
    if event is None or isinstance(event, UnknownEvent) or event["kind"] == "seal":
        return None
    return event


def header_fields(line: str, name: str) -> dict[str, object] | None:
    """Unchecked, but for the format. None if the line is no header."""
    fields = _parse(line)
    if not fields or fields["kind"] != "header" or not isinstance(found := fields.get("format"), int):
        return None
    check_format(name, found, FORMAT)
    return fields


def _header_of(line: str, name: str) -> Header:
    if (fields := header_fields(line, name)) is None:
        raise not_a_log(name)
    try:
        return as_header(fields)
    except MisfitError as error:
        raise FumehoodError(
            f"{name} has a damaged header: '{error}' is missing or of the wrong type",
            "Get a fresh copy of the log from the host that recorded it.",
        ) from None


class LogLines:
    """The numbered lines, with the packing, encoding and line ends of a copy undone."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self.name = name
        # Whether it has an "end" event, where that can be told without reading it all.
        self.has_ended = False
        self._wait: Callable[[], bool] | None = None
        self.is_cut = False
        self.lines = enumerate(self._read_lines(file), 1)

    def _read_lines(self, file: BinaryIO) -> Iterator[str]:
        try:
            if file.seekable():
                file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL))
                self.has_ended = b'\n{"kind":"end",' in file.read(_TAIL)
                file.seek(0)
            with _as_text(file, self.name) as text:
                while True:
                    line = text.readline(MAX_LINE)
                    if not line.endswith("\n") and not (line := self._finish(line, text)):
                        return
                    yield line
                    # In a live log, the rest of that line would come next, as if it were one of its own.
                    if not line.endswith("\n"):
                        return
        except (EOFError, zlib.error, UnicodeError):
            self.is_cut = True
        except OSError as error:
            # Without a number it is gzip's: a wrong checksum, or other bytes after the data.
            if error.errno is not None:
                raise unreadable(self.name, error) from None
            self.is_cut = True

    def _finish(self, line: str, text: io.TextIOWrapper) -> str:
        while self._wait and not line.endswith("\n") and len(line) < MAX_LINE:
            if not self._wait():
                self._wait = None
            line += text.readline(MAX_LINE - len(line))
        if len(line) == MAX_LINE:
            raise FumehoodError(
                f"{self.name} has a line of more than {MAX_LINE >> 20} MiB", "Check that it is an effect log."
            )
        return line

    def follow(self, wait: Callable[[], bool]) -> None:
        """At the end of the file, reading calls `wait`, until that says that no more will be written."""
        self._wait = wait


def ending_of(path: str) -> tuple[End | None, Seal | None]:
    """The "end" event and the last seal, if they are among a plain log's last lines."""
    with open(path, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL))
        lines = file.read().decode(errors="replace").split("\n")
    end, seal = None, None
    for event in map(as_event, filter(None, (_parse(f"{line}\n") for line in lines))):
        if event is None or isinstance(event, UnknownEvent):
            continue
        if event["kind"] == "end":
            end = event
        elif event["kind"] == "seal":
            seal = event
    return end, seal


class LogReader(LogLines):
    def __init__(self, file: BinaryIO, name: str, *, checks_chain: bool = True) -> None:
        super().__init__(file, name)
        self.damaged_lines = array("Q")
        self.is_abridged = False  # its writer had lines skipped
        number, line = next(((number, line) for number, line in self.lines if line.strip()), (0, ""))
        self.header = _header_of(line, name)
        self._chain = ChainWatch() if checks_chain else None
        if self._chain:
            self._chain.add(number, line)

    def chain_gap(self, *, is_finished: bool) -> Gap | None:
        """Ask after the last line."""
        return self._chain.gap(is_finished=is_finished) if self._chain else None

    def events(self, *, skip: tuple[str, ...] = ()) -> Iterator[tuple[int, Event | Seal | UnknownEvent]]:
        """Each sound line after the header, with its number. Kinds in `skip` may be left unparsed."""
        prefixes = tuple(f'{{"kind":"{kind}",' for kind in skip)
        chain = self._chain
        for number, line in self.lines:
            if line.isspace():
                continue
            if chain:
                chain.add(number, line)
            if line.startswith(prefixes):
                continue
            fields = _parse(line)
            if fields and (event := as_event(fields)):
                yield number, event
            elif fields or line.endswith("\n"):
                self.damaged_lines.append(number)
            else:
                self.is_cut = True

    def known_events(self, *, skip: tuple[str, ...] = ()) -> Iterator[Event]:
        for _, event in self.events(skip=(*skip, "seal")):
            if not isinstance(event, UnknownEvent) and event["kind"] != "seal":
                yield event
