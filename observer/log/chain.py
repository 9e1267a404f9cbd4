"""Walks a log's hash chain up to the first fault. Memory does not grow with the log."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fumehood.observer.log.chain_block import NO_SEAL, SEAL_START, Block, Fault, Seal, seal_of
from fumehood.observer.log.reader import LogLines, header_fields, not_a_log
from fumehood.observer.log.writer import SIGNED_FORMAT

if TYPE_CHECKING:
    from fumehood.observer.log.signatures import PublicKey

_HEADER_START, _END_START = '{"kind":"header",', '{"kind":"end",'


class Chain:
    """`kept` is a seal from elsewhere. In a live log, lines after the last seal are still on their way."""

    def __init__(
        self, log: LogLines, kept: str | None = None, *, is_live: bool = False, key: "PublicKey | None" = None
    ) -> None:
        self._log, self._kept, self._key = log, kept, key
        self.is_signed = False  # by its header's word
        self._block = Block(NO_SEAL)
        self._end_line: int | None = None
        self._is_last_line_whole = True
        self._begins_as_log = False
        self._lines = self._written_lines()
        self.session: str | None = None
        self.head = NO_SEAL  # the last seal that holds
        self.vouched: Seal | None = None  # where `kept` stands in the chain
        self.has_ended = False
        self.fault = self._walk() or self._fault_of_tail(is_live)

    def _written_lines(self) -> Iterator[tuple[int, str]]:
        """Blank lines and the last line's end say nothing, and editors change both."""
        is_first = True
        for number, line in self._log.lines:
            if line.isspace():
                continue
            if is_first:
                is_first = False
                self._read_header(line)
            self._is_last_line_whole = line.endswith("\n")
            yield number, line if self._is_last_line_whole else line + "\n"

    def _read_header(self, line: str) -> None:
        header = header_fields(line, self._log.name)
        self._begins_as_log = header is not None or line.startswith(_HEADER_START)
        if header and isinstance(session := header.get("session"), str):
            self.session = session
        self.is_signed = header is not None and header["format"] == SIGNED_FORMAT

    def _walk(self) -> Fault | None:
        for number, line in self._lines:
            if self.has_ended:
                return Fault.at(number, "added", "it stands after the session's end")
            if line.startswith(SEAL_START) and (seal := seal_of(number, line)):
                if fault := self._close_block(seal):
                    return fault
                continue
            if line.startswith(_END_START):
                self._end_line = self._end_line or number
            if not self._block.add(number, line):
                self._require_log()
                first = self._block.numbers[0]
                return self._block.misnumbering() or Fault(
                    "dropped", "their seals are missing", first, number
                )
        return None

    def _close_block(self, seal: Seal) -> Fault | None:
        block = self._block
        if fault := block.fault_under(seal):
            if fault.first_line != fault.last_line == seal.line and self._is_true_hash(block.hash):
                return Fault.at(seal.line, "edited", "the seal's hash was changed; its events are whole")
            return fault
        if not self._begins_as_log:
            return Fault.at(block.numbers[0], "edited", "it is not the header")
        if self._end_line and self._end_line != block.numbers[-1]:
            line = block.numbers[block.numbers.index(self._end_line) + 1]
            return Fault.at(line, "added", "it stands after the session's end")
        if fault := self._fault_of_signature(seal):
            return fault
        self.head, self._block, self.has_ended = seal, Block(seal), self._end_line is not None
        if seal.hash == self._kept:
            self.vouched = seal
        return None

    def _fault_of_signature(self, seal: Seal) -> Fault | None:
        if self.is_signed != (seal.signature is not None):
            return Fault.at(
                seal.line, "edited", f"a signature was {'removed' if self.is_signed else 'added'}"
            )
        if (
            self._key
            and seal.signature
            and not self._key.has_signed(self.session or "", seal.hash, seal.signature)
        ):
            cause = (
                "the log was rewritten from the seal before"
                if self.head.line
                else "the log was rewritten, or is another host's"
            )
            return Fault.at(seal.line, "signature", f"the given key did not sign this seal: {cause}")
        return None

    def _is_true_hash(self, computed: str) -> bool:
        """Whether the kept seal or the next one bears it out. Reads on, so the walk must end here."""
        block = Block(NO_SEAL._replace(hash=computed))
        for number, line in self._lines:
            if seal := seal_of(number, line):
                return seal.hash == block.hash or computed == self._kept
            if not block.add(number, line):
                break
        return computed == self._kept

    def _require_log(self) -> None:
        if not (self._begins_as_log or self._block.has_events):
            raise not_a_log(self._log.name)

    def _fault_of_tail(self, is_live: bool) -> Fault | None:
        self._require_log()
        numbers = self._block.numbers
        if not numbers:
            is_cut = self._log.is_cut
            return Fault.at(self.head.line + 1, "cut", "the packed data breaks off") if is_cut else None
        fault = self._block.misnumbering()
        if fault and (self._is_last_line_whole or fault.first_line != numbers[-1]):
            return fault
        if is_live:
            return None
        if fault:
            return Fault.at(numbers[-1], "cut", "the log breaks off in the middle of it")
        return Fault.at(numbers[-1], "cut", f"the log stops here, with no seal from line {numbers[0]} on")

    def early_stop(self) -> Fault | None:
        """For a log that nothing excuses from having an end. One cut at a seal has a whole chain."""
        if self.has_ended:
            return None
        text = "the log stops before the session's end: it was cut, copied while live, or abandoned"
        return Fault.at(self.head.line, "cut", text)
